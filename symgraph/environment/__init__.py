"""Finds an environment's files, and the package that owns each one."""
