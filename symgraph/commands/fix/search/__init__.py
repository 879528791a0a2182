"""Finds a plan, and proves it with a scan of the environment as it would be."""
