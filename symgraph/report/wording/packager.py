"""The fixes that differ for the person who builds a package. They have nothing to reinstall."""

from symgraph.model.finding import Finding
from symgraph.model.package import Package
from symgraph.model.text import listed, printable

_REBUILD = {
    "damaged-file": "build the archive again, and check the steps that change the file after "
    "linking, such as strip and patchelf",
    "other-python": "build it with the Python that the archive is tagged for",
    "other-machine": "build it with a compiler for the platform that the archive is tagged for",
}


def packagers_fix(finding: Finding, package: Package) -> str | None:
    libraries = [name for action in finding.actions for name in action.libraries]
    if libraries and finding.package == package:
        return printable(f"require the package that has {listed(libraries)}, or bundle it")
    if finding.cause is None or (other := finding.cause.package) is None:
        return None
    if finding.cause.kind == "import-order" and other == package:
        first = finding.actions[0].order[0]
        return printable(
            f"add `import {first}` to {package.name}, before this file is loaded. Or link the file "
            "to the library that it needs, with a search path relative to the file"
        )
    if other == package:
        return _REBUILD.get(finding.cause.kind)
    if finding.cause.kind == "version-skew":
        return printable(
            f"pin {other.name} to the releases that {package.name} was built for. "
            f"`--with {other.name}` finds them"
        )
    return None
