"""The types and helpers that every layer shares."""
