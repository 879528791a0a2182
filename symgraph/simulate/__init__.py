"""Chooses the processes to simulate, and collects their results as evidence."""
