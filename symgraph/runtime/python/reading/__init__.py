"""Python sources, read only as far as an import needs."""
