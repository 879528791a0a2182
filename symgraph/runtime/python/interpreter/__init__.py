"""A small, bounded abstract interpreter of Python."""
