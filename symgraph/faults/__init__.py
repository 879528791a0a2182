"""A file for each fault: how it is found, its facts, its rule and its words.

`causes/` has a file for each reason why a fault happens, and `base/` what they all build on.
"""
