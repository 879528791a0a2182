"""Symbol names as programmers wrote them."""

import pycxxfilt

# Substitutions let a mangled name grow exponentially, and real ones are far shorter than this.
_LONGEST_NAME = 8192


def demangle(name: str) -> str:
    """The C++ or Rust spelling of `name`, or `name` itself if it has none."""
    if len(name) > _LONGEST_NAME or not name.startswith(("_Z", "__Z", "_R", "?")):
        return name
    try:
        # Mach-O puts one more underscore before every name.
        return pycxxfilt.demangle(name[1:] if name.startswith("__Z") else name) or name
    except ValueError:
        return name
