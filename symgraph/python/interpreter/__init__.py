"""Runs what an import runs, on the values of the model. Start at statements.py."""
