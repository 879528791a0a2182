"""What compiled code imports or opens by itself, as its read-only data shows."""
