"""A simulated process, and the policy of each dynamic loader."""
