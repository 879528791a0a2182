"""Check that a scan's JSON does not depend on the Python that runs symgraph.

    python -m checks.pythons --python A --python B [--folder FOLDER] [-e NAME=VALUE]... PREFIX...

Each Python gets a virtual environment in FOLDER, which later runs use again, with this checkout
installed as editable. The scans use no cache and none of the shell's variables.
"""

import difflib
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from checks.harness import CHECKOUT, argument_parser, output_of, run

SHOWN_LINES = 60
INSTALL_CHECKOUT = ("install", "-q", "--no-compile", "-e", CHECKOUT)


def install(python, folder):
    """A name for this Python, and the interpreter of its virtual environment."""
    version = output_of(python, "--version").split()[1]
    venv = folder / f"{version}-{hashlib.sha256(python.encode()).hexdigest()[:8]}"
    if not venv.exists():
        run(python, "-m", "venv", "--without-pip", venv)
    # Debian's Python may have no pip of its own.
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", *INSTALL_CHECKOUT)
    return f"{python} ({version})", venv / "bin/python"


def scan(python, prefix, settings):
    """The lines of the report, or None if the scan did not finish."""
    command = [python, "-Pm", "symgraph", "scan", prefix, "--format=json", "--fail-on=never"]
    command += ["--no-cache", "--clean-env", *(f"--setenv={setting}" for setting in settings)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return None if done.returncode else done.stdout.splitlines()


def compare(prefix, pythons, settings):
    """Print the differences from the first Python's report, and say whether there are none."""
    reports = {name: scan(python, prefix, settings) for name, python in pythons.items()}
    if failed := [name for name, report in reports.items() if report is None]:
        print(f"{prefix}: the scan failed under {', '.join(failed)}", flush=True)
        return False
    first, expected = next(iter(reports.items()))
    differing = [name for name, report in reports.items() if report != expected]
    for name in differing:
        lines = list(difflib.unified_diff(expected, reports[name], first, name, lineterm=""))
        print(*lines[:SHOWN_LINES], sep="\n")
    verdict = f"differs under {', '.join(differing)}" if differing else "the same"
    print(f"{prefix}: {verdict}. {json.loads(''.join(expected))['summary']}", flush=True)
    return not differing


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("prefixes", nargs="+", type=Path, metavar="PREFIX")
    parser.add_argument("--python", action="append", required=True, help="give at least two")
    parser.add_argument("--folder", type=Path, help="default: a temporary one")
    parser.add_argument("-e", "--setenv", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    if len(set(arguments.python)) < 2:
        parser.error("give --python at least twice, with different Pythons")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        pythons = dict(install(python, folder) for python in arguments.python)
        results = [compare(prefix, pythons, arguments.setenv) for prefix in arguments.prefixes]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
