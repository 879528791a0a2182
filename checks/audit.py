"""Checks `symgraph audit` on published wheels and conda packages.

    python -m checks.audit FOLDER [PART]...

floors    sound wheels get no error, and the best tag is the one that `auditwheel show` gives
retagged  a wheel that is renamed to an older tag is caught, with its symbols
skew      torchvision fails with the wrong torch and passes with the right one
conda     conda-forge packages get no error, alone or in the prefix that they make up
policy    what each tag allows is what the newest auditwheel allows
workflow  actionlint accepts the documented workflow
qt, arrow, cusparse, pair
          the table of `--with SPEC` agrees with real imports, for three wheels and a conda package
popular   over 300 popular wheels: those with an error, and 30 others, are really imported
dask      a cluster gives the report of one process, also if a worker is killed
growth    ten times the wheels take at most twelve times the time, and twice the memory

Needs pip, uv, micromamba, g++ and 5 GB in FOLDER, which is reused. auditwheel is installed there.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from checks.audit_folders import check_dask, check_growth
from checks.audit_policy import check_policy, check_workflow
from checks.audit_ranges import check_arrow, check_conda_pair, check_cusparse, check_qt
from checks.audit_wheels import check_popular
from checks.harness import (
    Report,
    Verdict,
    conda,
    download_wheel,
    errors,
    output_of,
    pip,
    problems,
    report_of,
    run_parts,
    wheels_for,
    with_details,
)

WHEELS = {
    "manylinux2014_x86_64": (
        "grpcio==1.66.2 h5py==3.11.0 lxml==5.3.0 numpy==2.2.6 pandas==2.2.3 protobuf==5.28.2 "
        "psycopg2-binary==2.9.10 pyyaml==6.0.2 pyzmq==26.2.0 ruff==0.6.9 scikit-learn==1.5.2 "
        "scipy==1.13.1"
    ),
    "manylinux_2_28_x86_64": "cryptography==43.0.1 pillow==11.0.0 pyarrow==17.0.0",
    "manylinux_2_28_aarch64": "numpy==2.3.3",
    "manylinux2014_i686": "markupsafe==3.0.2",
    "manylinux2014_s390x": "pyyaml==6.0.2",
    "musllinux_1_2_x86_64": "lxml==5.3.0 markupsafe==3.0.2 numpy==2.2.6 pillow==11.0.0",
}
CONDA_PACKAGES = ("python=3.11", "numpy", "lxml", "pyzmq", "curl")


def wheel(folder: Path, platform: str, requirement: str, python: str = "3.11") -> Path:
    home = folder / "wheels" / f"{requirement.replace('==', '-')}-{platform}"
    return download_wheel(home, *wheels_for(python, platform), requirement)


def audit(*arguments: object) -> Report:
    return report_of("audit", *arguments)


def no_error(report: Report, what: str) -> Verdict:
    found, error_count = problems(report), len(errors(report))
    counts = f"{report['summary']['binaries']} binaries, {error_count} errors"
    claim = f"{what}: {counts}, {len(found) - error_count} warnings"
    details = (f"{each['severity']}[{each['rule']}] {each['message']}" for each in found)
    return not error_count, with_details(claim, details)


def auditwheel_tag(folder: Path, path: Path) -> str:
    home = folder / "auditwheel"
    if not home.exists():
        pip("install", "--target", home, "auditwheel==6.8.2")
    command = [sys.executable, "-m", "auditwheel", "show", "--json", path]
    shown = output_of(*command, env=os.environ | {"PYTHONPATH": str(home)})
    return json.loads(shown)["overall_tag"]


def check_floors(folder: Path) -> Iterator[Verdict]:
    paths = [wheel(folder, tag, name) for tag, names in WHEELS.items() for name in names.split()]
    report = audit(*paths)
    yield no_error(report, f"{len(paths)} wheels")
    for path, result in zip(paths, report["archives"], strict=True):
        ours, theirs = result["best_tag"], auditwheel_tag(folder, path)
        # auditwheel reads no musl floor from the files: it gives the host's musl, or the latest.
        is_lower_musl = ours.startswith("musllinux_1_1") and theirs.startswith("musllinux_1_2")
        yield ours == theirs or is_lower_musl, f"{path.name}: {ours}; auditwheel says {theirs}"


def check_retagged(folder: Path) -> Iterator[Verdict]:
    sound = wheel(folder, "manylinux_2_28_x86_64", "cryptography==43.0.1")
    renamed = shutil.copy(sound, folder / sound.name.replace("manylinux_2_28", "manylinux2014"))
    found = errors(audit(renamed))
    symbols = {symbol["name"] for finding in found for symbol in finding["symbols"]}
    yield (
        [finding["rule"] for finding in found] == ["platform-tag"] and "getentropy" in symbols,
        f"cryptography renamed to manylinux2014 is caught, through {', '.join(sorted(symbols))}",
    )


def check_skew(folder: Path) -> Iterator[Verdict]:
    vision, wrong, right = (
        wheel(folder, "manylinux2014_aarch64", requirement, "3.9")
        for requirement in ("torchvision==0.13.1", "torch==1.11.0", "torch==1.12.1")
    )
    found = errors(audit(vision, "--with", wrong))
    symbols = [symbol["demangled"] for finding in found for symbol in finding["symbols"]]
    yield (
        [finding["rule"] for finding in found] == ["undefined-symbol"]
        and any(name.startswith("c10::detail::maybe_wrap_dim_slow") for name in symbols),
        f"torchvision 0.13.1 lacks {len(symbols)} symbols of torch 1.11.0",
    )
    yield no_error(audit(vision, "--with", right), "with torch 1.12.1")
    yield no_error(audit(vision), "alone")


def check_conda(folder: Path) -> Iterator[Verdict]:
    prefix, cache = folder / "prefix", folder / "conda"
    if not (prefix / "conda-meta").exists():
        conda(prefix, "--no-pyc", *CONDA_PACKAGES, CONDA_PKGS_DIRS=cache)
    packages = sorted([*cache.rglob("*.conda"), *cache.rglob("*.tar.bz2")])
    yield len(packages) >= 10, f"conda-forge gave {len(packages)} packages"
    yield no_error(audit(*packages), "alone")
    yield no_error(audit(*packages, "--prefix", prefix), "in their prefix")


if __name__ == "__main__":
    run_parts(
        __doc__,
        floors=check_floors,
        retagged=check_retagged,
        skew=check_skew,
        conda=check_conda,
        policy=check_policy,
        workflow=check_workflow,
        qt=check_qt,
        arrow=check_arrow,
        pair=check_conda_pair,
        cusparse=check_cusparse,
        popular=check_popular,
        dask=check_dask,
        growth=check_growth,
    )
