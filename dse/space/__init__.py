"""Spaces, configs, problems, expressions, trial records and errors."""
