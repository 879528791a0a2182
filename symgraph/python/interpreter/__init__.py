"""Interprets the code that an import runs, on modelled values. Start at statements.py."""
