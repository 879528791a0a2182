"""Code of which one process has two copies."""
