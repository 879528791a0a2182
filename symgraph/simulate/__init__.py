"""Chooses the processes to simulate, and gathers their outcomes as evidence."""
