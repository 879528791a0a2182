"""Where a package's releases may come from, and which of them go together."""
