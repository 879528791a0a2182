"""The files that a user names, when the process is to run on another machine."""

from symgraph.environment.filesystem import FileSystem
from symgraph.model.options import Options


def as_meant(path: str, options: Options) -> str:
    """An absolute path is the sysroot's file if there is one, as it would be on that machine."""
    disk = FileSystem(options.sysroot, [options.prefix] if options.prefix else [])
    return inside if disk.is_file(inside := disk.locate(path)) else path
