"""A simulated process, and the rules of each dynamic loader."""
