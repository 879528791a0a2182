"""Scans a real PyInstaller app and a real zip of packages, beside what running them gives.

    python -m checks.bundles FOLDER [frozen] [zipped]

It needs micromamba, on x86-64.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager

from checks.case_recipes import Case
from checks.images import problems, scan
from checks.parts import run_parts

WHEELS = ("pillow==11.3.0", "psycopg2-binary==2.9.10")
CODE = "import PIL.Image, psycopg2"
LIBRARY = "libtiff-*"


def installed(folder, machine):
    """The wheels, as `pip install --target` leaves them."""
    if not (target := folder / machine).exists():
        platforms = [f"--platform=manylinux{tag}_{machine}" for tag in ("2014", "_2_28")]
        options = ("--python-version=3.12", "--only-binary=:all:", "--no-compile", *platforms)
        pip = (sys.executable, "-m", "pip", "install", "-q", "--target", target)
        subprocess.run([*pip, *options, *WHEELS], check=True)
    return target


def environment(folder):
    case = Case(folder, fixed=False)
    if not case.env.exists():
        case.venv("3.12")
        case.pip("pyinstaller", *WHEELS)
    return case


@contextmanager
def replaced(path, other):
    """By `other`, or by nothing."""
    original = path.read_bytes()
    path.unlink()
    if other:
        shutil.copy(other, path)
    try:
        yield
    finally:
        path.write_bytes(original)


def judged(name, path, command, culprit):
    """With a `culprit`, it really fails, and one error names that. Without, all is quiet."""
    done = subprocess.run(command, capture_output=True, text=True)
    found = problems(scan(path))
    named = [
        each["severity"] == "error" and culprit in each["message"] for each in found if culprit
    ]
    is_right = named == [True] and culprit in done.stderr if culprit else not found
    said = [each["message"].splitlines()[0] for each in found]
    return is_right and bool(done.returncode) == bool(culprit), f"{name}: {said}"


def breakages(folder, library):
    foreign = next(installed(folder, "aarch64").glob(f"*.libs/{LIBRARY}"))
    yield "sound", None
    for name, other in (("deleted", None), ("for aarch64", foreign)):
        with replaced(library, other):
            yield f"{library.name} {name}", library.name


def frozen(folder):
    case, app = environment(folder), folder / "dist/app"
    if not app.exists():
        (folder / "app.py").write_text(CODE)
        case.run(case.env / "bin/pyinstaller", "--log-level=ERROR", "app.py")
    for name, culprit in breakages(folder, next(app.glob(f"_internal/*.libs/{LIBRARY}"))):
        yield judged(f"app, {name}", app, [app / "app"], culprit)
    with replaced(python := next(app.glob("_internal/libpython*")), None):
        yield judged(f"app, {python.name} deleted", app, [app / "app"], python.name)


def archived(target):
    with zipfile.ZipFile(path := target.with_suffix(".zip"), "w") as archive:
        for file in target.rglob("*"):
            archive.write(file, file.relative_to(target))
    return path


def zipped(folder):
    python, target = environment(folder).folder / "base/bin/python", installed(folder, "x86_64")
    command = ["env", f"PYTHONPATH={target}", python, "-B", "-c", CODE]
    for name, culprit in breakages(folder, next(target.glob(f"*.libs/{LIBRARY}"))):
        yield judged(f"zip, {name}", archived(target), command, culprit)
    cost = scan(archived(foreign := installed(folder, "aarch64")))
    host = json.loads(cost.output)["host"]
    is_right = (host["machine"], host["python"]) == ("aarch64", "3.12") and not problems(cost)
    yield is_right, f"a sound zip for aarch64: {host}, {[f['message'] for f in problems(cost)]}"
    with replaced(library := next(foreign.glob(f"*.libs/{LIBRARY}")), None):
        found = [(each["severity"], each["message"]) for each in problems(scan(archived(foreign)))]
    is_right = len(found) == 1 and found[0][0] == "error" and library.name in found[0][1]
    yield is_right, f"that zip, less {library.name}: {found}"


if __name__ == "__main__":
    sys.exit(run_parts({"frozen": frozen, "zipped": zipped}, sys.argv[1:], __doc__))
