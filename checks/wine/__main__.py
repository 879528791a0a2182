"""Checks the Windows model against conda-forge's Windows Python, run by Wine.

    python -m checks.wine FOLDER [sets] [numpy] [scan]

sets    random sets of DLLs and load calls agree in success and in the files loaded
numpy   `import numpy` agrees too, with the prefix activated and not
scan    symgraph itself runs under that Python

Needs wine, micromamba, pip, and 2 GB in FOLDER, which is reused.
"""

import sys

from checks.parts import run_parts
from checks.wine.differential import check_sets
from checks.wine.real_prefix import check_numpy, check_scan

if __name__ == "__main__":
    parts = {"sets": check_sets, "numpy": check_numpy, "scan": check_scan}
    sys.exit(run_parts(parts, sys.argv[1:], __doc__))
