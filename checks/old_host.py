"""Installs and runs symgraph under the real glibc 2.17, and builds the conda recipe.

    python -m checks.old_host FOLDER [old_host] [recipe]

It needs root and micromamba. The cases are those of checks.cases, in FOLDER/../cases.
"""

import json
import shutil
import subprocess
from pathlib import Path

from checks.case_recipes import build
from checks.harness import CHECKOUT, conda, report_and_status, run, run_parts

CASES = ("pillow_libtiff_soname", "truncated_so", "torchvision_skew")
# The mounts are in a namespace of their own, and end with the command.
ENTER = """
set -e; root=$1; shift
while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --bind "$1" "$root$1"; shift; done; shift
mkdir -p "$root/host"; mount --bind / "$root/host"
chroot=$(command -v chroot); PATH=/bin exec "$chroot" "$root" "$@"
"""


def old_root(folder):
    """CentOS 7's loader and C library, with a shell and micromamba, and nothing else."""
    if not (root := folder / "root").exists():
        tools = folder / "tools"
        conda(tools, "sysroot_linux-64=2.17", "bash", "coreutils", CONDA_OVERRIDE_GLIBC="2.17")
        shutil.copytree(next(tools.glob("*-linux-gnu/sysroot/lib64")), root / "lib64", True)
        shutil.copy(shutil.which("micromamba"), tools / "bin")
        (tools / "bin/sh").unlink(missing_ok=True)
        (tools / "bin/sh").symlink_to("bash")
        (root / "bin").symlink_to(tools / "bin")
    return root


def old_host(folder):
    root, prefix = old_root(folder), folder / "symgraph"
    cases = [build(folder.parent / "cases", name).resolve() for name in CASES]
    shared = ("/etc", "/proc", "/dev", "/tmp", "/opt", Path.home(), CHECKOUT, folder, *cases)

    def inside(*command):
        arguments = ["unshare", "-m", "sh", "-c", ENTER, "sh", root, *shared, "--", *command]
        return subprocess.run([*map(str, arguments)], stdout=subprocess.PIPE, text=True)

    shutil.rmtree(prefix, ignore_errors=True)
    yield not inside("sh", CHECKOUT / "install/old-host.sh", prefix).returncode, "it installs"
    code = "import os, lief; print(os.confstr('CS_GNU_LIBC_VERSION'), 'LIEF', lief.__version__)"
    versions = inside(prefix / "bin/python", "-c", code).stdout.strip()
    yield versions.startswith("glibc 2.17 "), f"it runs on {versions}"
    for case in cases:
        scan = ("scan", case / "env", "--clean-env", "--no-cache")
        here, status = report_and_status(*scan)
        # The findings depend on the host's libraries, so both must see the same ones.
        options = ("--format=json", "-p", f".{case}/env", "--sysroot=/host")
        there = inside(prefix / "bin/symgraph", *scan, *options)
        ours, theirs = summary(here), summary(json.loads(there.stdout))
        yield ours == theirs and status == 1, f"{case.name}: {len(ours)} findings, the same"
    drawing = inside(prefix / "bin/symgraph", "graph", prefix / "bin/python", "--format=svg")
    yield "<svg" in drawing.stdout, "it writes SVG"


def summary(report):
    """The two demanglers differ in spaces."""
    return [
        (
            *(each[key] for key in ("id", "severity", "cause")),
            each["message"].splitlines()[0],
            [symbol["demangled"].replace(" ", "") for symbol in each["symbols"]],
        )
        for each in report["findings"]
    ]


def recipe(folder):
    output = folder / "channel"
    if not (tool := folder / "builder/bin/rattler-build").exists():
        conda(folder / "builder", "rattler-build")
    shutil.rmtree(output, ignore_errors=True)
    options = ["--package-format=conda:1", "-c", "conda-forge", "--output-dir", output]
    options.append("--env-isolation=none")  # pip's settings must reach the build
    run(tool, "build", "-r", CHECKOUT / "install/recipe.yaml", *options, cwd=folder)
    built = [each.name for each in output.glob("linux-*/*.conda")]
    yield len(built) == 1, f"the recipe builds, and passes its tests: {built}"


if __name__ == "__main__":
    run_parts(__doc__, old_host=old_host, recipe=recipe)
