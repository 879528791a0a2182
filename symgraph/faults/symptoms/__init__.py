"""A file for each thing that can go wrong. Its `find` turns evidence into symptoms."""
