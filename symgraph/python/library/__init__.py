"""Models of the standard library. Each module registers its own in `interpreter.models`."""
