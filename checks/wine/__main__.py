"""Checks the Windows model against conda-forge's Windows Python, run by Wine.

    python -m checks.wine FOLDER [sets] [numpy] [path] [scan] [venv]

sets    random sets of DLLs and load calls agree in success and in the files loaded
numpy   `import numpy` agrees too, with the prefix activated and not
path    both import from the same folders
scan    symgraph itself runs under that Python
venv    and follows a virtual environment to its base

Needs wine, micromamba, pip, and 2 GB in FOLDER, which is reused.
"""

from checks.harness import run_parts
from checks.wine.differential import check_sets
from checks.wine.real_prefix import check_numpy, check_scan, check_venv
from checks.wine.search_path import check_search_path

if __name__ == "__main__":
    run_parts(
        __doc__,
        sets=check_sets,
        numpy=check_numpy,
        path=check_search_path,
        scan=check_scan,
        venv=check_venv,
    )
