"""Compare the model of Python's imports with the real Python on random packages.

    python -m checks.random_packages [--count 1000] [--seed 0] [--unchecked] [FOLDER]

Each seed makes a site folder of ten packages. One with a disagreement is left in FOLDER/SEED, and
`--seed SEED --count 10` makes it again. The check passes if no package is wrong without being
unchecked, none that works gets an error, and under 10% are unchecked.
"""

import math
import shutil
import sys
import tempfile
from pathlib import Path

from checks.harness import argument_parser
from tests.python.differential import binaries
from tests.python.differential.compare import check
from tests.python.differential.generator import PACKAGES, generate

MAX_UNCHECKED = 0.10


def compare(seeds, folder, show_unchecked):
    compiled, verdicts = binaries.build(folder / "compiled"), []
    for seed in seeds:
        site = folder / str(seed)
        shutil.rmtree(site, ignore_errors=True)
        found = check(seed, compiled, site)
        verdicts += found
        shown = [v for v in found if v.wrong or v.false_error or (show_unchecked and v.unchecked)]
        if shown:
            print(f"seed {seed}, in {site}, with the variables {generate(seed).variables}")
            print(*shown, "", sep="\n", flush=True)
        else:
            shutil.rmtree(site)
    return verdicts


def summarise(verdicts):
    """Print the counts, and say whether they pass."""
    wrong, false_errors = sum(v.wrong for v in verdicts), sum(v.false_error for v in verdicts)
    unchecked = sum(bool(v.unchecked) for v in verdicts)
    print(f"{len(verdicts):,} packages, {sum(v.loads for v in verdicts):,} real loads")
    for title, count in {
        "really work": sum(v.works for v in verdicts),
        "wrong without being unchecked": wrong,
        "work, but get an error": false_errors,
        "unchecked": unchecked,
        "not unchecked, with an uncertain load": sum(
            v.uncertain and not v.unchecked for v in verdicts
        ),
    }.items():
        print(f"  {title}: {count:,} ({count / len(verdicts):.1%})")
    return not wrong and not false_errors and unchecked < MAX_UNCHECKED * len(verdicts)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: a new temporary one")
    parser.add_argument("--count", type=int, default=1000, help="how many packages")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--unchecked", action="store_true", help="show unchecked packages too")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    seeds = range(arguments.seed, arguments.seed + math.ceil(arguments.count / PACKAGES))
    folder = (arguments.folder or Path(tempfile.mkdtemp(prefix="random-packages-"))).resolve()
    return 0 if summarise(compare(seeds, folder, arguments.unchecked)) else 1


if __name__ == "__main__":
    sys.exit(main())
