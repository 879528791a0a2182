"""Shows a zip of installed packages, such as an AWS Lambda bundle, as a folder."""

import os
import stat

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.unpack import open_zip
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.images.storage import Storage, inside_path
from symgraph.environment.overlay import Changes, Overlay

_MAX_LINK_BYTES = 4096


def is_bundle(path: str) -> bool:
    return path.lower().endswith(".zip") and FileSystem().is_file(path)


def read_bundle(path: str, storage: Storage) -> Changes:
    """The changes that replace the zip at the real path `path` with a folder of the same name."""
    added, links = {}, []
    storage.packed_bytes = os.path.getsize(path)
    with open(path, "rb") as file, open_zip(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        storage.count(len(members), sum(member.file_size for member in members))
        for member in members:
            inside = inside_path(member.filename.replace("\\", "/"))
            if inside.startswith("/__MACOSX/"):  # the Finder's metadata, named like the real files
                continue
            place, mode = os.path.normpath(path + inside), member.external_attr >> 16
            with archive.open(member) as source:
                if stat.S_ISLNK(mode):
                    added[place] = storage.add_link(os.fsdecode(source.read(_MAX_LINK_BYTES)))
                    links.append(place)
                else:
                    added[place] = storage.add_file(source, bool(mode & 0o111))
    if path in added or not added:
        raise RefusedError("has a member with no name" if added else "is empty")
    changes = Changes(added, [path])
    disk = Overlay(FileSystem(), changes)
    for link in links:
        if not is_under(disk.end_of_links(link), path):
            raise RefusedError(f"has a link that leads out of it: {os.path.relpath(link, path)}")
    return changes
