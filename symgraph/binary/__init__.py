"""Turns a file into one plain, immutable record."""
