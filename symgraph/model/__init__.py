"""The words that every layer shares."""
