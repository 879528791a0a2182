"""The questions that a user can ask, each answered with plain data."""
