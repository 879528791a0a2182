"""A file for each family of package managers: what made an environment, and its commands."""
