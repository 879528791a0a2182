"""Where the files for an undo are kept: a folder for each environment, and in it one for each fix.

A fix's folder has `fix.json`, `snapshot.json` and `files/`. `fix.json` is written last and deleted
first, so a folder without it is only rubbish. Every later release must read format 1.
"""

import hashlib
import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import platformdirs

from symgraph.model.errors import SymgraphError

FORMAT = 1
MAX_BYTES = 10 * 10**9
"""The size limit for all finished fixes together. The newest is kept whatever its size."""


class FixStatus(StrEnum):
    APPLYING = "applying"
    APPLIED = "applied"
    UNDOING = "undoing"


@dataclass
class SavedFix:
    folder: Path
    prefix: str
    changes: Sequence[str]
    """The changes, in words."""
    started: float
    birth: str
    """Tells the environment from a later one at the same path."""
    progress: FixStatus = FixStatus.APPLYING
    size: int = 0

    @property
    def date(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.started))

    @property
    def is_current(self) -> bool:
        """Whether its environment is still there."""
        is_same = not self.birth or _birth_of(self.prefix) in ("", self.birth)
        return is_same and os.path.isdir(self.prefix)

    @property
    def undo_command(self) -> str:
        return shlex.join(["symgraph", "fix", self.prefix, "--undo"])

    def mark(self, progress: FixStatus) -> None:
        """All earlier writes reach the disk first, so the mark is true after a power cut."""
        self.progress = progress
        fields = {name: value for name, value in vars(self).items() if name != "folder"}
        self.flush()
        write_json(self.folder / "fix.json", {"format": FORMAT, **fields})

    def flush(self) -> None:
        """Wait until the environment and the saved files are on their disks."""
        for folder in (self.prefix, self.folder) if sys.platform == "linux" else ():
            import ctypes

            descriptor = os.open(folder, os.O_RDONLY)
            ctypes.CDLL(None).syncfs(descriptor)
            os.close(descriptor)
        if sys.platform == "darwin":
            os.sync()

    def delete(self) -> None:
        (self.folder / "fix.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def state_folder() -> Path:
    return Path(platformdirs.user_state_dir("symgraph", appauthor=False))


def new_fix(prefix: str, changes: Sequence[str]) -> SavedFix:
    """Make the folder for a new fix. The caller must hold the lock."""
    fixes_folder = _fixes_folder(prefix)
    for folder in fixes_folder.glob("*/"):
        if not (folder / "fix.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
    number = max((int(folder.name) for folder in fixes_folder.glob("[0-9]*")), default=0) + 1
    (fixes_folder / str(number) / "files").mkdir(parents=True)
    return SavedFix(fixes_folder / str(number), prefix, changes, time.time(), _birth_of(prefix))


def fixes_of(prefix: str) -> list[SavedFix]:
    """The environment's saved fixes, the newest first."""
    fixes = (fix for fix in map(_read, _fixes_folder(prefix).glob("*/fix.json")) if fix.is_current)
    return sorted(fixes, key=lambda fix: int(fix.folder.name), reverse=True)


def unfinished_fixes() -> list[SavedFix]:
    unfinished = (fix for fix in _every_fix() if fix.progress is not FixStatus.APPLIED)
    return [fix for fix in unfinished if fix.is_current]


def drop_oldest() -> Iterator[SavedFix]:
    """Delete finished fixes until the rest are within the bound, and yield each."""
    finished = (f for f in _every_fix() if f.progress is FixStatus.APPLIED or not f.is_current)
    total = 0
    for place, fix in enumerate(sorted(finished, key=lambda fix: fix.started, reverse=True)):
        total += fix.size
        if place and total > MAX_BYTES:
            fix.delete()
            yield fix


@contextmanager
def locked(prefix: str, say: Callable[[str], None]) -> Iterator[int]:
    """One fix at a time. Installers inherit the descriptor, as they may outlive symgraph."""
    fixes_folder = _fixes_folder(prefix)
    try:
        fixes_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(fixes_folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise cannot_save(error.strerror) from error
    try:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another fix of {prefix}, or for its installer, to end.")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError:
                pass  # a cluster's file system may have no locks
        yield descriptor
    finally:
        os.close(descriptor)


def cannot_save(cause: str | None) -> SymgraphError:
    return SymgraphError(
        f"{state_folder()}: cannot hold the files for an undo, so nothing was changed: {cause}. "
        "XDG_STATE_HOME chooses another folder"
    )


def write_json(path: Path, value: object) -> None:
    """Write atomically, so that a crash leaves either the old file or the new one."""
    draft = path.with_suffix(".part")
    with open(draft, "w", encoding="ascii") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(path.parent, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SymgraphError(f"{path}: is damaged, so this fix cannot be undone") from error


def _birth_of(prefix: str) -> str:
    with suppress(OSError):
        return str(os.stat(os.path.join(prefix, "pyvenv.cfg")).st_mtime_ns)
    with suppress(OSError), open(os.path.join(prefix, "conda-meta", "history"), "rb") as history:
        return history.readline(100).decode("ascii", "ignore").strip()
    return ""


def _fixes_folder(prefix: str) -> Path:
    return state_folder() / "fixes" / hashlib.sha256(os.fsencode(prefix)).hexdigest()[:16]


def _every_fix() -> Iterator[SavedFix]:
    with suppress(OSError):
        for path in state_folder().glob("fixes/*/*/fix.json"):
            with suppress(SymgraphError):  # it is reported when its own environment is undone
                yield _read(path)


def _read(path: Path) -> SavedFix:
    fields = read_json(path)
    try:
        if fields.pop("format") > FORMAT:
            raise SymgraphError(f"{path}: was saved by a later release of symgraph. Use that one")
        return SavedFix(path.parent, **fields | {"progress": FixStatus(fields["progress"])})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise SymgraphError(f"{path}: is damaged, so this fix cannot be undone") from error
