"""Finds what compiled code imports or opens at run time, from the strings in it."""
