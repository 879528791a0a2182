"""What a real run asked of the loader, from the trace that glibc writes."""
