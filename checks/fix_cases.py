"""Apply `symgraph fix` to real broken environments, and give the time and bytes that each took.

    python -m checks.fix_cases FOLDER [NAME]...

Each case is built afresh in FOLDER, planned with an empty cache, repaired, and then undone. Its
statement must fail before and work after, and `--undo` must bring back every byte.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from checks import case_recipes
from checks.case_recipes import Case
from checks.fix import run_fix, undo
from tests.commands.fix.scene import contents

MOST_SECONDS, MOST_BYTES = 30, 100e6
"""For the plan of pyqt6_qt_skew."""


def mkl_ijit(case: Case) -> None:
    case.conda("python=3.9", case_recipes.TORCH_1_12, "mkl=2022.2.1", "numpy=1.22")
    case.conda("--no-deps", "mkl=2024.2.2", verb="install")


def h5py_netcdf4_order(case: Case) -> None:
    case_recipes.h5py_netcdf4_order(case)
    code = "import netCDF4; netCDF4.Dataset('t.nc', 'w').createDimension('n', 3)"
    case.run(case.env / "bin/python", "-c", code)


CASES: dict[str, tuple[Callable[[Case], None], str]] = {
    recipe.__name__: (recipe, statement)
    for recipe, statement in (
        (case_recipes.pyqt6_qt_skew, "from PyQt6 import QtCore"),
        (case_recipes.numpy2_abi, "import pandas"),
        (mkl_ijit, "import torch"),
        (case_recipes.pillow_libtiff_soname, "from PIL import Image"),
        (h5py_netcdf4_order, "import h5py, netCDF4; netCDF4.Dataset('t.nc')"),
        (case_recipes.user_site_shadow, "import fireducks"),
        (case_recipes.torchvision_skew, "import torchvision"),
        (case_recipes.torchaudio_unpinned, "import torchaudio"),
        (case_recipes.truncated_so, "import numpy"),
        (case_recipes.wrong_arch, "import bcrypt"),
        (case_recipes.python_abi_tag, "import pydantic_core"),
        (case_recipes.symlink_as_text, "import ctypes"),
    )
}


def check(folder: Path, name: str) -> bool:
    def works() -> bool:
        command = [case.env / "bin/python", "-Bc", statement]
        return not subprocess.run(command, cwd=folder, env=shell, capture_output=True).returncode

    def files() -> dict:
        return contents(case.env) | contents(folder / "home/.local")

    recipe, statement = CASES[name]
    case, variables = Case(folder, fixed=False), {"PYTHONUSERBASE": str(folder / "home/.local")}
    recipe(case)
    os.environ.update(SYMGRAPH_CACHE_DIR=str(folder / "cache"), XDG_STATE_HOME=str(folder))
    shell, before = os.environ | variables, files()
    was_broken = not works()
    planned = run_fix(case.env, variables)
    applied = run_fix(case.env, variables, "--apply", "--yes")
    is_repaired = was_broken and works() and applied.plan.get("proven", False)
    is_undone = undo(case.env) and files() == before
    is_quick = name != "pyqt6_qt_skew" or (
        planned.seconds < MOST_SECONDS and planned.plan["fetched_bytes"] < MOST_BYTES
    )
    verdict = (
        f"{'repaired' if is_repaired else 'NOT REPAIRED'}{'' if is_undone else ', NOT UNDONE'}"
    )
    cost = f"{planned}; applied in {applied.seconds:.0f} s"
    print(f"{name}: {verdict}{'' if is_quick else ', TOO SLOW'}, {cost}", flush=True)
    if not is_repaired:
        print(applied.said[-2000:])
    return is_repaired and is_undone and is_quick


def main(top: Path, names: list[str]) -> int:
    results = []
    for name in names or CASES:
        shutil.rmtree(top / name, ignore_errors=True)
        (top / name).mkdir(parents=True)
        results.append(check(top / name, name))
        if results[-1]:
            shutil.rmtree(top / name)
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
