"""Compares the platform policy with auditwheel's newest, and lints the documented workflow."""

import json
import re
import subprocess
from pathlib import Path

from checks.harness import CHECKOUT, conda, pip
from symgraph.commands.audit.platform import policy
from symgraph.environment.archives.platforms import Platform, System
from symgraph.model.text import version_key


def _differences(row, system, version):
    platform = Platform("", system, "x86_64", version)
    for library in row["lib_whitelist"]:
        is_late = system is System.GLIBC and policy.first_glibc_with(library) > version
        if is_late or not policy.host_has(library, platform, is_wheel=True):
            yield f"{library} is allowed"
    for library in policy._KNOWN["manylinux"] if system is System.GLIBC else ():
        if policy.first_glibc_with(library) <= version and library not in row["lib_whitelist"]:
            yield f"{library} is not allowed"
    for library in row["lib_whitelist"]:
        ours = {s for s, t in policy.forbidden(library, system).items() if not t or version < t}
        if other := ours ^ set(row["blacklist"].get(library, ())):
            yield f"{library}: {sorted(other)}"
    for machine, families in row["symbol_versions"].items() if system is System.GLIBC else ():
        allowed = policy.newest_versions(version, machine)
        for family, versions in families.items():
            for name in (f"{family}_{each}" for each in versions):
                found = policy.numbered(name)
                if found and policy.exceeds(found[1], allowed[family]):
                    yield f"{name} is allowed on {machine}"


def check_policy(folder: Path):
    home = folder / "newest-auditwheel"
    pip("install", "--upgrade", "--no-deps", "--target", home, "auditwheel")
    for name, system in (("manylinux", System.GLIBC), ("musllinux", System.MUSL)):
        rows = json.loads((home / f"auditwheel/policy/{name}-policy.json").read_text())
        for row in (row for row in rows if row["name"] != "linux"):
            found = list(_differences(row, system, version_key(row["name"])))
            yield not found, f"{row['name']}: {'; '.join(found) or 'the same as auditwheel'}"


def check_workflow(folder: Path):
    home, page = folder / "actionlint", CHECKOUT / "docs/packagers.md"
    if not home.exists():
        conda(home, "actionlint")
    (workflow,) = re.findall(r"```yaml\n(on:.*?)```", page.read_text(), re.DOTALL)
    linted = subprocess.run([home / "bin/actionlint", "-"], input=workflow, text=True)
    yield linted.returncode == 0, "actionlint accepts the documented workflow"
