"""A Python installation, as its files describe it."""

import os
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Python:
    """What `sys` would say in the environment's interpreter."""

    executable: str | None
    """None where only the version and platform are known, as for a wheel judged alone."""
    version: tuple[int, int]
    platform: str
    """`sys.platform`: `linux`, `darwin` or `win32`."""
    machine: str
    prefix: str
    base_prefix: str
    library_folders: tuple[str, ...]
    """The standard library and its folder of extension modules, if they are there."""
    site_folders: tuple[str, ...]
    """The folders of installed packages, in the order of `sys.path`."""
    extension_suffixes: tuple[str, ...]
    user_site: str | None = None
    """The site folder in the user's home folder, if it is used."""
    only_listed: frozenset[str] = frozenset()
    """The site folders that only a `._pth` file names. Their `.pth` files are not read."""
    is_isolated: bool = False
    """A `._pth` file makes it ignore PYTHONPATH and PYTHONHOME."""
    invalid_home: str | None = None
    """The value of PYTHONHOME, if it has no standard library. Then Python cannot start."""

    @property
    def extension_folders(self) -> list[str]:
        """The folders that hold the compiled modules of the standard library."""
        return [f for f in self.library_folders if os.path.basename(f) in ("lib-dynload", "DLLs")]
