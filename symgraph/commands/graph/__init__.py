"""What needs what, as one graph."""
