"""Turns actions into commands, and finds and proves the change that repairs an environment."""
