"""Writes a library from receipts."""
