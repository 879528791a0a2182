"""The policy of dyld, the loader of macOS."""
