"""Models of the standard library. Each module enters its own in `interpreter.models`."""
