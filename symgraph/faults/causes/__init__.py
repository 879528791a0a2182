"""A file for each reason why a library or a symbol is missing."""
