"""What the interpreter knows of built-in types and of the standard library."""
