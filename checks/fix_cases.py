"""Apply `symgraph fix` to real broken environments, and give the time and bytes that each took.

    python -m checks.fix_cases FOLDER [NAME]...

Each case is built afresh in FOLDER, planned with an empty cache, repaired, and then undone. Its
statement must fail before and work after, and `--undo` must bring back every byte.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from checks.case_recipes import build
from checks.fix import run_fix, undo
from checks.harness import Verdict, run, run_each, try_run, with_details
from tests.commands.fix.scene import contents

MOST_SECONDS, MOST_BYTES = 30, 100e6
"""For the plan of pyqt6_qt_skew."""

STATEMENTS = {
    "pyqt6_qt_skew": "from PyQt6 import QtCore",
    "numpy2_abi": "import pandas",
    "mkl_ijit": "import torch",
    "pillow_libtiff_soname": "from PIL import Image",
    "h5py_netcdf4_order": "import h5py, netCDF4; netCDF4.Dataset('t.nc')",
    "user_site_shadow": "import fireducks",
    "torchvision_skew": "import torchvision",
    "torchaudio_unpinned": "import torchaudio",
    "truncated_so": "import numpy",
    "wrong_arch": "import bcrypt",
    "python_abi_tag": "import pydantic_core",
    "symlink_as_text": "import ctypes",
}
# The statement of h5py_netcdf4_order opens this file.
WRITE_NETCDF = "import netCDF4; netCDF4.Dataset('t.nc', 'w').createDimension('n', 3)"


def check(top: Path, name: str) -> Iterator[Verdict]:
    def works() -> bool:
        done = try_run(env / "bin/python", "-Bc", STATEMENTS[name], cwd=folder, env=shell)
        return done.returncode == 0

    def files() -> dict:
        return contents(env) | contents(folder / "home/.local")

    shutil.rmtree(top / name, ignore_errors=True)
    folder = build(top, name)
    env, variables = folder / "env", {"PYTHONUSERBASE": str(folder / "home/.local")}
    if name == "h5py_netcdf4_order":
        run(env / "bin/python", "-c", WRITE_NETCDF, cwd=folder)
    os.environ.update(SYMGRAPH_CACHE_DIR=str(folder / "cache"), XDG_STATE_HOME=str(folder))
    shell, before = os.environ | variables, files()
    was_broken = not works()
    planned = run_fix(env, variables)
    applied = run_fix(env, variables, "--apply", "--yes")
    is_repaired = was_broken and works() and applied.plan.get("proven", False)
    is_undone = undo(env) and files() == before
    is_quick = name != "pyqt6_qt_skew" or (
        planned.seconds < MOST_SECONDS and planned.plan["fetched_bytes"] < MOST_BYTES
    )
    claim = f"{name} is repaired, {planned}; applied in {applied.seconds:.0f} s"
    yield is_repaired, with_details(claim, [] if is_repaired else [applied.said[-2000:]])
    yield is_undone, f"{name} is undone"
    if not is_quick:
        yield False, f"{name} is planned within {MOST_SECONDS} s and {MOST_BYTES / 1e6:.0f} MB"
    if is_repaired and is_undone and is_quick:
        shutil.rmtree(folder)


if __name__ == "__main__":
    run_each(__doc__, STATEMENTS, check)
