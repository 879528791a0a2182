"""The rules of dyld, the loader of macOS."""
