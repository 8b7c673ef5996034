"""Reads problems and their weights from the files that people have."""
