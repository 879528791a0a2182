"""What lies where, and who owns it."""
