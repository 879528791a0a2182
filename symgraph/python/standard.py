"""The names in standard.toml."""

from symgraph.model.known import any_of, read_table

_TABLE = read_table(__package__, "standard.toml")
_BASES = {name: base for base, names in _TABLE["exceptions"].items() for name in names.split()}

EXCEPTIONS = frozenset([*_BASES, "BaseException"])
BUILT_INS = frozenset(_TABLE["builtins"].split()) | EXCEPTIONS - {"PackageNotFoundError"}
MODULES = frozenset(_TABLE["modules"].split())
READY = frozenset(_TABLE["ready"].split())
NOT_IN_SYS = _TABLE["not_in_sys"].split()
OFTEN_LEFT_BROKEN = any_of(_TABLE["often_left_broken"].split())
HARMLESS = any_of(_TABLE["harmless"].split())
MAKES_FILES = any_of(_TABLE["make_files"].split())
RUNS_CODE = any_of(_TABLE["run_code"].split())


def exception_kinds(name: str) -> frozenset[str]:
    """The names under which a handler catches an exception of this class."""
    kinds = [name]
    while kinds[-1] != "BaseException":
        kinds.append(_BASES.get(kinds[-1], "Exception"))
    return frozenset(kinds)


def fileless_modules(is_windows: bool, has_library: bool) -> frozenset[str]:
    """The modules that are taken to be built in, if no file is found for them."""
    own, foreign = ("windows", "posix") if is_windows else ("posix", "windows")
    names = {name for name in MODULES if name.startswith("_") or not has_library}
    names.update(READY, _TABLE["compiled"].split(), _TABLE[own].split())
    return frozenset(names.difference(_TABLE[foreign].split()))
