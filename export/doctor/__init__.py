"""Checks before flight."""
