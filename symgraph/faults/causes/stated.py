"""Causes that several faults state directly. They have no facts or words of their own."""

from symgraph.faults.base.cause import Cause
from symgraph.model.action import manual
from symgraph.model.package import Package


class WrongVersion(Cause, frozen=True):
    """A package is not the version or the build that another needs."""

    kind = "version-skew"

    @property
    def fix_even_as_warning(self) -> bool:
        return True

    def fix_for_packager(self, package: Package) -> str | None:
        if self.package is None or self.package == package:
            return None
        other = self.package.name
        return (
            f"pin {other} to the releases that {package.name} was built for. "
            f"`--with {other}` finds them"
        )


class Conflict(Cause, frozen=True):
    """Several packages bring their own copies of the same code."""

    kind = "conflict"
    fix_even_as_warning = True


class Variable(Cause, frozen=True):
    """An environment variable brings in the wrong file."""

    kind = "variable"
    fix_even_as_warning = True


class ImportOrder(Cause, frozen=True):
    """It works in another order."""

    kind = "import-order"

    def fix_for_packager(self, package: Package) -> str | None:
        order = self.actions[0].order
        if self.package != package or not order:
            return None
        return (
            f"add `import {order[0]}` to {package.name}, before this file is loaded. Or link the "
            "file to the library that it needs, with a search path relative to the file"
        )


class OtherMachine(Cause, frozen=True):
    """The file was built for another processor, system or C library."""

    kind = "other-machine"
    fix_even_as_warning = True

    def fix_for_packager(self, package: Package) -> str | None:
        fix = "build it with a compiler for the platform that the archive is tagged for"
        return fix if self.package == package else None


class OtherPython(Cause, frozen=True):
    """The file was built for another Python."""

    kind = "other-python"
    fix_even_as_warning = True

    def fix_for_packager(self, package: Package) -> str | None:
        fix = "build it with the Python that the archive is tagged for"
        return fix if self.package == package else None


class Packaging(Cause, frozen=True):
    """A package's tags, requirements, search paths or exports are wrong."""

    kind = "packaging"


def packaging(package: Package, advice: str) -> Packaging:
    return Packaging(package=package, actions=(manual(advice),))
