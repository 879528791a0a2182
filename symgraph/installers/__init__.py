"""Finds the package manager that made an environment, and builds its commands."""
