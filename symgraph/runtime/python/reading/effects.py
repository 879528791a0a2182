"""Follows the leads of outlines from file to file, to tell what running some code may do."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from symgraph.runtime.python.finder import Finder, Found
from symgraph.runtime.python.reading.outline import FAR, IMPORTS, INDIRECT, LOADS
from symgraph.runtime.python.reading.sources import SourceFile, Sources, absolute_name

_MAX_HOPS = 8
_MAX_INDIRECT_HOPS = 2
_MAX_MEMBERS = 2


class Effects(NamedTuple):
    loads: bool = False
    imports_any: bool = False
    """It may import modules that cannot be named without running it."""
    imports: tuple[str, ...] = ()


_NOTHING, _LOADING = Effects(), Effects(loads=True)


class Tracer:
    def __init__(self, sources: Sources, finder: Finder, built_in: Container[str]) -> None:
        self._sources = sources
        self._finder = finder
        self._built_in = built_in
        self._of_name: dict[tuple[str, int], Effects] = {}
        self._of_own_name: dict[tuple[SourceFile, str, str], Effects] = {}

    def of(self, leads: Iterable[str], package: str, hops: int = 0, indirect: int = 0) -> Effects:
        """Where some leads of a module in `package` end. If indirect, only loads count."""
        imports_any = False
        imports: list[str] = []
        for lead in leads:
            if lead == LOADS:
                return _LOADING
            if lead == IMPORTS:
                imports_any = True
            elif lead[0] in (IMPORTS, FAR):
                name = absolute_name(lead[1:], package)
                imports += () if indirect else self._imported(name, lead[0] == FAR, hops)
            else:
                name = absolute_name(lead.removeprefix(INDIRECT), package)
                effects = self._follow(name, hops + 1, indirect + (lead[0] == INDIRECT))
                if effects.loads:
                    return effects
                imports_any |= effects.imports_any
                imports += effects.imports
        if indirect or not (imports_any or imports):
            return _NOTHING
        return Effects(False, imports_any, tuple(dict.fromkeys(imports)))

    def of_name(self, source: SourceFile, name: str, package: str) -> Effects:
        """Where using one of a module's own names ends."""
        key = (source, name, package)
        if key not in self._of_own_name:
            self._of_own_name[key] = self.of(source.leads(name), package)
        return self._of_own_name[key]

    def _imported(self, dotted: str, is_far: bool, hops: int) -> list[str]:
        """The module that importing a dotted name needs, unless nothing can come of it."""
        name, found, rest = self._split(dotted)
        if found is None:  # code may have put it on `sys.path`
            return [] if hops or is_far or name in self._built_in else [name]
        if rest and self._finder.other_abi(f"{name}.{rest[0]}", found.folders):
            return [f"{name}.{rest[0]}"]
        is_idle = (is_far and not found.is_extension) or (hops and found.standard)
        return [] if is_idle else [name]

    def _split(self, dotted: str) -> tuple[str, Found | None, list[str]]:
        """The longest part of a dotted name that is a module, and the rest."""
        name, *rest = dotted.split(".")
        found = self._finder.locate(name)
        while found and rest and found.folders:
            if (inner := self._finder.locate(f"{name}.{rest[0]}")) is None:
                break
            name, found = f"{name}.{rest.pop(0)}", inner
        return name, found, rest

    def _follow(self, dotted: str, hops: int, indirect: int) -> Effects:
        if hops > _MAX_HOPS or indirect > _MAX_INDIRECT_HOPS:
            return _NOTHING
        key = (dotted, indirect)
        if key not in self._of_name:
            self._of_name[key] = _NOTHING  # ends recursion
            self._of_name[key] = self._look_into(dotted, hops, indirect)
        return self._of_name[key]

    def _look_into(self, dotted: str, hops: int, indirect: int) -> Effects:
        name, found, rest = self._split(dotted)
        if not rest or found is None or found.standard or not (found.file or "").endswith(".py"):
            return _NOTHING
        try:
            source = self._sources.open(found.file or "", name, standard=False)
        except OSError:
            return _NOTHING
        package = name if found.folders else name.rpartition(".")[0]
        return self.of(source.leads(".".join(rest[: 1 + _MAX_MEMBERS])), package, hops, indirect)
