"""Finds code that is loaded twice in one process."""
