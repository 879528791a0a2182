"""Brings back what a snapshot holds. Each step can be done twice, so a restore can be resumed."""

import glob
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

from symgraph.commands.fix.applying.saved import state_folder
from symgraph.commands.fix.applying.snapshot import (
    SMALL_BYTES,
    FileState,
    Snapshot,
    content_mark,
    entry_at,
    looks_same,
)
from symgraph.environment import conda, distributions
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.records import MALFORMED, canonical

_DRAFT = ".symgraph-part"
_RECORD = re.compile(
    r".*/([^/]+)-[^/-]+\.dist-info/RECORD|.*/conda-meta/([^/]+)(?:-[^/-]+){2}\.json"
)
# Bytecode, the installers' records and locks, and the folders in which pip hides what it replaces.
_INSTALLERS_OWN = re.compile(
    r".*(?:\.pyc|\.lock|\.symgraph-part)|.*(?:\.dist-info/|/conda-meta/|/~).*"
)
_BOOKKEEPING = re.compile(r".*/conda-meta/[^/]*(?<!\.json)")


@dataclass
class Restored:
    lost: list[str] = field(default_factory=list)
    """Changed files of which nothing was saved."""
    set_aside: Path | None = None
    """The folder for files that were in the way, and that the fix did not write."""


def roll_back(snapshot: Snapshot, is_later: bool) -> Restored:
    """Undo a fix that did not finish. If `is_later`, the user may have changed files since."""
    extent, changed = snapshot.extent, snapshot.differences()
    own, theirs = set(extent.planned), changed.keys() & extent.of_others
    for path, entry in changed.items():
        if entry and (found := _RECORD.fullmatch(_with_slashes(path))):
            is_own = canonical(found[1] or found[2]) in extent.names or "/~" in found[0]
            (own if is_own else theirs).update(_listed_in(path))
    paths = set(changed)
    if is_later:
        folders = _folders_of(theirs - own) - _folders_of(own)
        paths -= theirs - own
        paths = {
            path for path in paths if path not in folders and _source_folder(path) not in folders
        }
        own = {path for path in own & paths if content_mark(path) in extent.expected}
    own.update(path for path in paths if _INSTALLERS_OWN.fullmatch(_with_slashes(path)))
    return _restore(snapshot, paths, own)


def changed_since(snapshot: Snapshot) -> list[str]:
    """The files that changed after a finished fix, and that an undo would destroy or mix up."""
    found = []
    for path in (path for path in snapshot.after if not _is_as_left(path, snapshot)):
        now = entry_at(path)
        is_work = now and not now.is_folder and not looks_same(now, snapshot.before.get(path))
        is_minor = path.endswith(".pyc") or _BOOKKEEPING.fullmatch(_with_slashes(path))
        is_edited = is_work and not is_minor and path in snapshot.extent.planned
        if is_edited or _RECORD.fullmatch(_with_slashes(path)):
            found.append(path)
    return sorted(found)


def _is_as_left(path: str, snapshot: Snapshot) -> bool:
    """Whether the file is as the fix left it. A checkout or a copy changes only its time."""
    now = entry_at(path)
    if looks_same(now, snapshot.after.get(path)):
        return True
    return bool(now and now.size <= SMALL_BYTES and content_mark(path) in snapshot.extent.expected)


def undo_finished(snapshot: Snapshot, started: float) -> Restored:
    paths = set(snapshot.after)
    for path, after in snapshot.after.items():
        # Keep conda's history if conda has added to it since.
        if _BOOKKEEPING.fullmatch(_with_slashes(path)) and not looks_same(entry_at(path), after):
            paths.remove(path)
    compiled = set(_compiled_since(paths, started))
    paths |= compiled | set(map(os.path.dirname, compiled))
    own = {path for path in paths if path.endswith(".pyc") or _is_as_left(path, snapshot)}
    return _restore(snapshot, paths, own)


def _restore(snapshot: Snapshot, paths: Collection[str], own: Collection[str]) -> Restored:
    """`own` are the files that may be deleted. Any other is moved out of the way."""
    lost, result = set(snapshot.unsaved(paths)), Restored()
    result.lost = sorted(path for path in lost if not path.endswith(".pyc"))
    is_real = cache(lambda folder: os.path.realpath(folder) == folder)
    for path in sorted(set(paths) - lost, reverse=True):
        old = snapshot.before.get(path)
        # If a link has replaced a folder, the path now leads to another file.
        now = entry_at(path) if is_real(os.path.dirname(path)) else None
        if now and now.is_folder:
            if not (old and old.is_folder):
                with suppress(OSError):  # the user has put something in it
                    os.rmdir(path)
        elif now and path not in own and not looks_same(now, old):
            result.set_aside = result.set_aside or _new_aside_folder()
            place = result.set_aside.joinpath(*PurePath(path).parts[1:])
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, place)
        elif now and (old is None or old.is_folder):
            os.unlink(path)
    for path in sorted(set(paths) - lost):
        if old := snapshot.before.get(path):
            _put_back(path, old, snapshot.kept(path))
    return result


def _put_back(path: str, old: FileState, kept: Path) -> None:
    draft = os.path.join(os.path.dirname(path), _DRAFT)
    os.makedirs(path if old.is_folder else os.path.dirname(path), exist_ok=True)
    if old.link or old.is_file:
        Path(draft).unlink(missing_ok=True)
        if old.link:
            os.symlink(old.link, draft)
        else:
            try:
                os.link(kept, draft)  # which needs no room, and the disk may be full
            except OSError:
                shutil.copy2(kept, draft)
        os.replace(draft, path)
        Path(draft).unlink(missing_ok=True)  # it stays if both were links to one file
    now = entry_at(path)
    if now and (now.user, now.group) != (old.user, old.group):
        with suppress(PermissionError):
            os.chown(path, old.user, old.group, follow_symlinks=False)
    if now and not old.link and now.mode != old.mode:
        os.chmod(path, stat.S_IMODE(old.mode))


def _compiled_since(paths: Iterable[str], moment: float) -> Iterator[str]:
    """Bytecode compiled from the fix's sources.

    If it stayed, so would its folders, and Python would import those.
    """
    sources = {path.removesuffix(".py") for path in paths if path.endswith(".py")}
    for folder in set(map(os.path.dirname, sources)):
        for path in glob.glob(os.path.join(glob.escape(folder), "__pycache__", "*.pyc")):
            source = os.path.join(folder, os.path.basename(path).partition(".")[0])
            if source in sources and os.path.getmtime(path) > moment:
                yield path


def _listed_in(record: str) -> list[str]:
    with suppress(*MALFORMED):  # it may be half written
        if record.endswith(".json"):
            return [record, *conda.recorded_paths(record, FileSystem())]
        return [record, *distributions.recorded_paths(os.path.dirname(record), FileSystem())]
    return [record]


def _folders_of(paths: Iterable[str]) -> set[str]:
    parents = set(map(os.path.dirname, paths))
    return parents.union(*(map(str, PurePath(parent).parents) for parent in parents))


def _source_folder(path: str) -> str:
    return os.path.dirname(path).removesuffix(f"{os.sep}__pycache__")


def _with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def _new_aside_folder() -> Path:
    return state_folder() / "set-aside" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}"
