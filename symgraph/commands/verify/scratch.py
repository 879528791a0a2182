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
# fontconfig's own settings put its cache in the environment, and matplotlib's import fills that.
_FONT_SETTINGS = '<fontconfig><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'


class ScratchHome:
    def __init__(self, shell: Mapping[str, str], folder: Path) -> None:
        self.folder = folder
        self._real = Path(shell.get("HOME") or Path.home())
        self._real_settings = Path(shell.get("XDG_CONFIG_HOME") or self._real / ".config")
        self._copied: set[str] = set()
        for name in (".config", *_CACHES):
            (folder / name).mkdir(parents=True)
        (folder / "fonts.conf").write_text(_FONT_SETTINGS)
        self.variables = {
            "PYTHONUSERBASE": str(self._real / ".local"),
            **shell,
            **{
                name: _from_any_folder(name, shell[name]) for name in _PATH_LISTS if shell.get(name)
            },
            **{name: str(folder / name) for name in _CACHES},
            "HOME": str(folder),
            "XDG_CONFIG_HOME": str(folder / ".config"),
            "FONTCONFIG_FILE": str(folder / "fonts.conf"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONFAULTHANDLER": "1",
        }

    def copy_settings(self, modules: Iterable[str]) -> None:
        """A package's settings can choose what its import loads, as ~/.keras/keras.json does."""
        names = {module.partition(".")[0].lower() for module in modules} - self._copied
        self._copied |= names
        for name in filter(str.isidentifier, names):
            _copy_small_files(self._real_settings / name, self.folder / ".config" / name)
            for entry in (f".{name}", f".{name}rc"):
                _copy_small_files(self._real / entry, self.folder / entry)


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
