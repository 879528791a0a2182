"""A file for each cause: how it is told, its facts, its fix and its words."""
