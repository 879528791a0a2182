"""conda-forge's Windows Python, run by Wine."""

import os
import subprocess
from pathlib import Path

from checks.harness import conda
from checks.wine.dlls import dll

_NO_DIALOGS = "winedbg.exe=d;mscoree=d;mshtml=d"


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


def off_drive(path):
    """In lower case. None for one of Wine's own files."""
    path = path.replace("\\\\", "\\").replace("\\", "/").lower()
    return os.path.normpath(path[2:]) if path.startswith("z:") else None


class WindowsPython:
    def __init__(self, folder: Path, name="win-64", specs=("python=3.11", "numpy")) -> None:
        self.prefix, self._wine = folder / name, folder / "wine"
        if not (self.prefix / "python.exe").exists():
            conda(self.prefix, "--platform", "win-64", *specs)
        if not self._wine.exists():
            self._start(["winecfg", "-v", "win10"], WINEDLLOVERRIDES=_NO_DIALOGS).check_returncode()
        # Code built by Rust needs this part of Windows, which Wine 8 lacks.
        random_bytes = self._wine / "drive_c/windows/system32/bcryptprimitives.dll"
        if not random_bytes.exists():
            random_bytes.write_bytes(dll({"ProcessPrng": "advapi32.SystemFunction036"}, {}))

    @property
    def activated(self):
        """What activation puts on PATH."""
        return [self.prefix, self.prefix / "Library/bin", self.prefix / "Scripts"]

    def run(self, *arguments, path=(), site=None, debug="-all", **variables):
        """Wine's own C runtime lacks functions that numpy needs, so conda's is used."""
        return self._start(
            [self.prefix / "python.exe", "-B", *arguments],
            WINEDLLOVERRIDES=f"ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n;{_NO_DIALOGS}",
            WINEDEBUG=debug,
            WINEPATH=";".join(map(on_drive, path)),
            PYTHONPATH=";".join(map(on_drive, site or ())),
            **variables,
        )

    def _start(self, arguments, **variables):
        basics = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "WINEDEBUG": "-all"}
        return subprocess.run(
            ["wine", *map(str, arguments)],
            env=basics | {"WINEPREFIX": str(self._wine)} | variables,
            input="",
            capture_output=True,
            errors="replace",
            timeout=900,
        )
