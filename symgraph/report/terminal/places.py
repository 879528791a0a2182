"""Where a file lies, short enough for a terminal."""

from symgraph.model.package import Package
from symgraph.model.text import from_site_folder


def place(path: str, prefix: str | None, package: Package | None = None) -> str:
    """ "torch/lib/libc10.so (pytorch 1.11.0)"."""
    inside, root = path.replace("\\", "/"), (prefix or "").replace("\\", "/")
    if root and inside.startswith(f"{root}/"):
        # The system's Python has /usr as its prefix, and nobody knows /usr/lib as "lib".
        path = from_site_folder(inside if root == "/usr" else inside.removeprefix(f"{root}/"))
    return f"{path} ({package})" if package else path
