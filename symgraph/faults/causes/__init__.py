"""A file for each cause: how it is detected, its facts, its fix and its words."""
