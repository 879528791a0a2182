"""The folders and variables that keep an import from writing to the user's own files."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_CACHES = ("TMPDIR", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "NUMBA_CACHE_DIR")
_PATH_LISTS = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_LARGEST_SETTINGS = 64 << 10


def scratch_variables(
    shell: Mapping[str, str], scratch: Path, modules: Iterable[str]
) -> dict[str, str]:
    """`shell`, with a new home folder. That gets a copy of each package's settings.

    Those can choose what an import loads, as ~/.keras/keras.json does.
    """
    home, real_home = scratch / "home", Path(shell.get("HOME") or Path.home())
    settings = home / ".config"
    settings.mkdir(parents=True)
    real_settings = Path(shell.get("XDG_CONFIG_HOME") or real_home / ".config")
    for name in filter(str.isidentifier, {module.partition(".")[0].lower() for module in modules}):
        _copy_small_files(real_settings / name, settings / name)
        for entry in (f".{name}", f".{name}rc"):
            _copy_small_files(real_home / entry, home / entry)
    for name in _CACHES:
        (home / name).mkdir()
    return {
        "PYTHONUSERBASE": str(real_home / ".local"),
        **shell,
        **{name: _from_any_folder(name, shell[name]) for name in _PATH_LISTS if shell.get(name)},
        **{name: str(home / name) for name in _CACHES},
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(settings),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONFAULTHANDLER": "1",
    }


def _from_any_folder(name: str, value: str) -> str:
    """Make relative entries absolute. A preload with no slash is a name, and `$` starts a token."""
    entries = re.split(r"[:\s]+" if name == "LD_PRELOAD" else ":", value)
    stays = (e.startswith("$") or (name == "LD_PRELOAD" and "/" not in e) for e in entries)
    return ":".join(
        e if is_kept else os.path.abspath(e) for e, is_kept in zip(entries, stays, strict=True)
    )


def _copy_small_files(source: Path, target: Path) -> None:
    pairs = [(source, target)]
    with suppress(OSError):
        pairs = [(source / name, target / name) for name in os.listdir(source)]
    for file, copy in pairs:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= _LARGEST_SETTINGS:
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
