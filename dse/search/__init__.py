"""Chooses what to try next."""
