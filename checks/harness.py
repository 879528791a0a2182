"""What the checks share: running programs and symgraph, installing packages, and a command line.

It imports only the standard library, because `checks.installation` runs before anything is
installed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
SYMGRAPH = (sys.executable, "-m", "symgraph")
CONDA_FORGE = ("--override-channels", "-c", "conda-forge")

Report = dict[str, Any]
Finding = dict[str, Any]
Verdict = tuple[bool, str]
"""Whether a claim is true, and the claim."""


# Programs


def run(*command, **options) -> subprocess.CompletedProcess:
    """Run a program that must work."""
    return subprocess.run(command, check=True, **options)


def output_of(*command, **options) -> str:
    return run(*command, stdout=subprocess.PIPE, text=True, **options).stdout


def try_run(*command, **options) -> subprocess.CompletedProcess[str]:
    """Run a program that may fail, and keep what it prints."""
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Peak resident memory of the largest process."""
    megabytes_read: float
    status: int
    output: bytes


def measure(*command, **options) -> Cost:
    read_before, start = _bytes_read(), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    return Cost(
        seconds=time.perf_counter() - start,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss * 1024 / 1e6,
        megabytes_read=(_bytes_read() - read_before) / 1e6,
        status=os.waitstatus_to_exitcode(status),
        output=output,
    )


def _bytes_read() -> int:
    """By this process, and by all the children that it has waited for."""
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


# symgraph


def report_and_status(*arguments, **options) -> tuple[Report, int]:
    command = [*SYMGRAPH, *arguments, "--format=json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, **options)
    if done.returncode not in (0, 1):  # 1 only says that there are findings
        sys.exit(f"symgraph {arguments[0]} ended with status {done.returncode}")
    return json.loads(done.stdout), done.returncode


def report_of(*arguments, keep_as: Path | None = None, **options) -> Report:
    report, _ = report_and_status(*arguments, **options)
    if keep_as:
        keep_as.write_text(json.dumps(report, indent=1))
    return report


def setenv(variables: Mapping[str, str]) -> list[str]:
    """The options that give these variables to the simulated process."""
    return [f"--setenv={name}={value}" for name, value in variables.items()]


def problems(report: Report) -> list[Finding]:
    """The errors and the warnings."""
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def errors(report: Report) -> list[Finding]:
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def headline(finding: Finding) -> str:
    return f"{finding['severity']}: {finding['message'].splitlines()[0]}"


# Environments


def conda(prefix: Path, *specs: str, verb: str = "create", **variables: str | Path) -> None:
    """Create a prefix from conda-forge, or change it. `variables` are set for micromamba."""
    run("micromamba", verb, "-qy", "-p", prefix, *CONDA_FORGE, *specs, env=os.environ | variables)


def venv(prefix: Path, version: str, *specs: str) -> None:
    """A virtual environment of conda-forge's Python, which goes into `base` beside it."""
    base = prefix.with_name("base")
    conda(base, f"python={version}", "pip", *specs)
    run(base / "bin/python", "-m", "venv", prefix)


def pip(verb: str, *arguments, prefix: Path | None = None, **options) -> None:
    """Run the pip of `prefix`, or else our own."""
    python = prefix / "bin/python" if prefix else sys.executable
    run(python, "-m", "pip", verb, "-q", *arguments, **options)


def wheels_for(python: str, *platforms: str) -> list[str]:
    """The options with which pip takes the wheels of another Python or platform."""
    tags = (f"--platform={platform}" for platform in platforms)
    return ["--only-binary=:all:", f"--python-version={python}", *tags]


def download_wheel(folder: Path, *arguments: str) -> Path:
    """The one wheel in `folder`. It is fetched unless it is there."""
    if not any(folder.glob("*.whl")):
        pip("download", "--no-deps", "-d", folder, *arguments)
    (wheel,) = folder.glob("*.whl")
    return wheel


def unpack_debian(root: Path, *packages: str) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        run("apt-get", "download", "-qq", *packages, cwd=downloads)
        root.mkdir(parents=True, exist_ok=True)
        for archive in Path(downloads).glob("*.deb"):
            run("dpkg-deb", "-x", archive, root)


def replace_file(path: Path, contents: bytes | None) -> None:
    """With None, delete it. Never write in place: installers hard-link files to their caches."""
    path.unlink(missing_ok=True)
    if contents is not None:
        path.write_bytes(contents)


@contextmanager
def replaced(path: Path, contents: bytes | None) -> Iterator[None]:
    """Replace or delete a file, and put it back afterwards."""
    original, mode = path.read_bytes(), path.stat().st_mode
    replace_file(path, contents)
    try:
        yield
    finally:
        replace_file(path, original)
        path.chmod(mode)


def elf_files(folder: str | Path) -> Iterator[str]:
    """The ELF libraries and programs under a folder, found without symgraph's help."""
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in sorted(names)):
            if os.path.isfile(path) and not os.path.islink(path):
                with open(path, "rb") as file:
                    header = file.read(17)
                if header.startswith(b"\x7fELF") and header[16:] in (b"\2", b"\3"):
                    yield path


# The data and the command line of a check


def read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((CHECKOUT / "checks" / name).read_text())


def argument_parser(usage: str) -> argparse.ArgumentParser:
    """`usage` is the check's docstring, which `--help` shows as it is written."""
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=usage, formatter_class=formatter)


def read_command_line(usage: str, known: Collection[str]) -> tuple[Path, list[str]]:
    """Read `FOLDER [NAME]...`, and make the folder. No names means all that are known."""
    parser = argument_parser(usage)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", default=[], metavar="NAME", help=", ".join(known))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(known)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    return arguments.folder.resolve(), arguments.names or list(known)


def run_each(
    usage: str, known: Collection[str], check: Callable[[Path, str], Iterable[Verdict]]
) -> None:
    """Call `check(folder, name)` for each chosen name, print the verdicts, and exit."""
    folder, names = read_command_line(usage, known)
    all_passed = True
    for name in names:
        for passed, claim in check(folder, name):
            print("ok   " if passed else "FAIL ", claim, flush=True)
            all_passed &= bool(passed)
    sys.exit(0 if all_passed else 1)


def run_parts(usage: str, **parts: Callable[[Path], Iterable[Verdict]]) -> None:
    """Like `run_each`, where each name has its own function."""
    run_each(usage, parts, lambda folder, name: parts[name](folder))


def with_details(claim: str, details: Iterable[str]) -> str:
    return "\n        ".join([claim, *details])
