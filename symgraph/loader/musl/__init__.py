"""The loader of the musl C library."""
