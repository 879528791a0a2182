"""A user's script or notebook, as Python code."""
