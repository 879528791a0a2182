"""Scans a real PyInstaller app and a real zip of packages, beside what running them gives.

    python -m checks.bundles FOLDER [frozen] [zipped]

It needs micromamba, on x86-64.
"""

import zipfile

from checks.harness import (
    headline,
    pip,
    problems,
    replaced,
    report_of,
    run,
    run_parts,
    try_run,
    venv,
    wheels_for,
)

WHEELS = ("pillow==11.3.0", "psycopg2-binary==2.9.10")
CODE = "import PIL.Image, psycopg2"
LIBRARY = "libtiff-*"


def installed(folder, machine):
    """The wheels, as `pip install --target` leaves them."""
    if not (target := folder / machine).exists():
        options = wheels_for("3.12", f"manylinux2014_{machine}", f"manylinux_2_28_{machine}")
        pip("install", "--no-compile", "--target", target, *options, *WHEELS)
    return target


def environment(folder):
    if not (env := folder / "env").exists():
        venv(env, "3.12")
        pip("install", "--no-compile", "pyinstaller", *WHEELS, prefix=env)
    return env


def scan(path):
    return report_of("scan", path, "--no-cache")


def compare(name, path, command, culprit):
    """With a `culprit`, it really fails, and one error names that. Without, all is quiet."""
    done = try_run(*command)
    found = problems(scan(path))
    named = [
        each["severity"] == "error" and culprit in each["message"] for each in found if culprit
    ]
    is_right = named == [True] and culprit in done.stderr if culprit else not found
    said = [headline(each) for each in found]
    return is_right and bool(done.returncode) == bool(culprit), f"{name}: {said}"


def breakages(folder, library):
    foreign = next(installed(folder, "aarch64").glob(f"*.libs/{LIBRARY}"))
    yield "sound", None
    for name, contents in (("deleted", None), ("for aarch64", foreign.read_bytes())):
        with replaced(library, contents):
            yield f"{library.name} {name}", library.name


def frozen(folder):
    env, app = environment(folder), folder / "dist/app"
    if not app.exists():
        (folder / "app.py").write_text(CODE)
        run(env / "bin/pyinstaller", "--log-level=ERROR", "app.py", cwd=folder)
    for name, culprit in breakages(folder, next(app.glob(f"_internal/*.libs/{LIBRARY}"))):
        yield compare(f"app, {name}", app, [app / "app"], culprit)
    with replaced(python := next(app.glob("_internal/libpython*")), None):
        yield compare(f"app, {python.name} deleted", app, [app / "app"], python.name)


def archived(target):
    with zipfile.ZipFile(path := target.with_suffix(".zip"), "w") as archive:
        for file in target.rglob("*"):
            archive.write(file, file.relative_to(target))
    return path


def zipped(folder):
    python, target = environment(folder).parent / "base/bin/python", installed(folder, "x86_64")
    command = ["env", f"PYTHONPATH={target}", python, "-B", "-c", CODE]
    for name, culprit in breakages(folder, next(target.glob(f"*.libs/{LIBRARY}"))):
        yield compare(f"zip, {name}", archived(target), command, culprit)
    report = scan(archived(foreign := installed(folder, "aarch64")))
    host = report["host"]
    is_right = (host["machine"], host["python"]) == ("aarch64", "3.12") and not problems(report)
    yield is_right, f"a sound zip for aarch64: {host}, {[f['message'] for f in problems(report)]}"
    with replaced(library := next(foreign.glob(f"*.libs/{LIBRARY}")), None):
        found = [(each["severity"], each["message"]) for each in problems(scan(archived(foreign)))]
    is_right = len(found) == 1 and found[0][0] == "error" and library.name in found[0][1]
    yield is_right, f"that zip, less {library.name}: {found}"


if __name__ == "__main__":
    run_parts(__doc__, frozen=frozen, zipped=zipped)
