"""Turns builds into trials and races."""
