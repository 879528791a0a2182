"""Tells you why native libraries do not load, or load the wrong code."""
