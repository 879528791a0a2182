"""`nox` lints and tests. `nox --list` shows the longer checks, which work on real material.

Those keep what they fetch and build in $SYMGRAPH_CHECKS, by default ~/.cache/symgraph-checks.
"""

import os
from pathlib import Path

import nox

nox.options.sessions = ["check"]
nox.options.reuse_existing_virtualenvs = True

MATERIAL = Path(os.environ.get("SYMGRAPH_CHECKS", "~/.cache/symgraph-checks")).expanduser()
CASES = MATERIAL / "cases"


def run_check(session, name, *arguments):
    session.install("-e", ".[test]")
    session.run("python", "-m", f"checks.{name}", *map(str, arguments))


@nox.session
def check(session):
    """Lint, check types and imports, and run the tests."""
    session.install("-e", ".[test]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def browser(session):
    """Drive the HTML page in the Chromium and the Firefox on PATH. For one, add `-- -k NAME`."""
    session.install("-e", ".[browser]")
    session.run("pytest", "-q", "-m", "browser", "tests/browser", *session.posargs)


@nox.session(python="/usr/bin/python3")
def system_python(session):
    """Test the Python model on the system's own Python, whose answers must be the same."""
    session.install("-e", ".", "pytest", "hypothesis")
    session.run("pytest", "-q", "tests/python")


@nox.session(venv_backend="none")
def installation(session):
    """Install a built wheel, and the git URL, outside the checkout, and scan with each."""
    session.run("python3", "-m", "checks.installation")


@nox.session
def differential(session):
    """Compare with real loaders on random libraries: 1,000 sets on the host's, 300 on others."""
    run_check(session, "differential", "--sets=1000", MATERIAL / "loaders")
    for loader in ("musl", "glibc-2.17", "glibc-2.41", "aarch64"):
        run_check(session, "differential", "--sets=300", f"--loader={loader}", MATERIAL / "loaders")


@nox.session
def imports(session):
    """Compare with the real Python on 1,000 random packages."""
    run_check(session, "random_packages")


@nox.session
def cases(session):
    """Build real broken and sound environments, and check what is said of them."""
    run_check(session, "cases", CASES)
    run_check(session, "explain", CASES)
    conda, cuda = CASES / "healthy_conda/env", CASES / "healthy_cuda/env"
    run_check(session, "resolution", conda)
    run_check(session, "imports", conda, cuda)
    run_check(session, "sources", conda)
    run_check(session, "r_package", MATERIAL / "r")


@nox.session
def run(session):
    """Trace real programs, broken and working: the cause, the replay's accuracy, and the cost."""
    run_check(session, "run", MATERIAL, *session.posargs)


@nox.session
def benchmark(session):
    """Time a scan beside `ldd -r`, with peak memory, bytes read and growth."""
    run_check(session, "benchmark", CASES)


@nox.session
def fuzz(session):
    """Feed damaged files to the parsers."""
    run_check(session, "fuzz", *session.posargs)


@nox.session
def audit(session):
    """Audit published wheels and conda packages, beside auditwheel and real imports."""
    session.install("uv")
    run_check(session, "audit", MATERIAL / "audit", *session.posargs)


@nox.session
def foreign(session):
    """Check the macOS and Windows models on published packages, beside LLVM's tools."""
    run_check(session, "foreign", MATERIAL / "foreign")


@nox.session
def wine(session):
    """Compare the Windows model with a Windows Python under Wine, and scan with that Python."""
    run_check(session, "wine", MATERIAL / "wine", *session.posargs)


@nox.session
def python315(session):
    """Compare with a real Python 3.15: its suffixes, entry points and lazy imports."""
    run_check(session, "python315", MATERIAL / "python315", *session.posargs)


@nox.session
def field(session):
    """Compare scans of large environments, sound and broken, with what really happens."""
    run_check(session, "field", MATERIAL / "field", *session.posargs)


@nox.session
def fix(session):
    """Apply fixes for real: to the cases, to the field trial, and with each package manager."""
    run_check(session, "fix_cases", MATERIAL / "fix")
    run_check(session, "fix", MATERIAL / "field")
    run_check(session, "managers", MATERIAL / "managers")
    session.run("pytest", "-sq", "tests/commands/fix/test_kills.py", env={"SYMGRAPH_KILLS": "100"})


@nox.session
def images(session):
    """Scan real images and bundles, beside what really happens in them. It needs root."""
    run_check(session, "images", MATERIAL / "images", *session.posargs)
    run_check(session, "bundles", MATERIAL / "bundles")


@nox.session
def old_host(session):
    """Install for glibc 2.17, run under that loader, and build the conda recipe. It needs root."""
    run_check(session, "old_host", MATERIAL / "old_host", *session.posargs)


@nox.session
def reports(session):
    """Rebuild public bug reports, and check that scan or explain names each cause."""
    run_check(session, "reports", MATERIAL / "reports", *session.posargs)
