"""Which imports `verify` makes."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial

from symgraph.commands.scan.scan import ScanTarget
from symgraph.commands.shared.real_steps import NOT_FOR_USERS, Steps, is_only_loading
from symgraph.environment.files import NativeFile
from symgraph.environment.records import canonical
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.finding import Severity
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.imports import Imports
from symgraph.simulate.world import Run, World


def packages_with_extensions(target: ScanTarget) -> list[Steps]:
    """The part of `imports_to_make` that is known before a scan."""
    world, imports = target.world, Imports(target.world)
    progress = partial(target.progress, "Reading binaries") if target.progress else None
    files = filter(imports.extension_name, world.environment.binaries_under(target.roots, progress))
    names = Counter(filter(None, map(imports.module_holding, files)))
    return [(name,) for name, _ in names.most_common() if _is_for_users(name, imports, world)]


def imports_to_make(scan: Diagnosis) -> list[Steps]:
    """Each package that has or uses native code, and the steps of the scan's errors.

    The slowest come first, so that no core waits at the end.
    """
    evidence = scan.evidence
    imports = Imports(evidence.world)
    by_name = {run.name: run for run in reversed(evidence.runs) if _is_one_import(run)}
    names = (name for name in imports.locations if name in by_name)
    runs = [by_name[name] for name in names if _is_for_users(name, imports, evidence.world)]
    compiled = set(map(imports.module_holding, filter(imports.extension_name, evidence.files)))
    chosen = [run for run in runs if run.name in compiled or _uses_native_code(run)]
    chosen += _of_lazy_packages(evidence, runs, by_name, imports)
    chosen.sort(key=lambda run: -len(run.process.links))
    shown = (problem.steps for problem in scan.problems if problem.severity is Severity.ERROR)
    return list(dict.fromkeys([*((run.name,) for run in chosen), *filter(is_only_loading, shown)]))


def _is_one_import(run: Run) -> bool:
    return len(run.steps) == 1 and run.steps[0].is_module


def _opened(run: Run) -> set[NativeFile]:
    return {load.outcome.root.file for load in run.result.loads if load.outcome.root}


def _uses_native_code(run: Run) -> bool:
    """The standard library's own does not count. What was not followed may be a load."""
    result, is_standard = run.result, run.world.environment.standard_module
    has_failure = result.error or result.missed_libraries
    if any(load.outcome.failures for load in result.loads) or result.unchecked or has_failure:
        return True
    return not all(map(is_standard, _opened(run)))


def _is_for_users(module: str, imports: Imports, world: World) -> bool:
    """A lone file beside a package is often a script, or a part that needs the package first."""
    if not NOT_FOR_USERS.isdisjoint(module.split(".")):
        return False
    environment, place = world.environment, imports.locations[module]
    owner = environment.ownership.owner(place)
    siblings = imports.siblings(module)
    has_public = any(not name.startswith("_") for name in siblings if name != module)
    if module.startswith("_") or module.endswith("__mypyc"):
        return not (has_public or place.endswith(".py"))
    if not place.endswith(".py"):
        return True
    has_folder = any(not imports.locations[name].endswith((".py", ".so")) for name in siblings)
    return owner is not None and not has_folder


def _of_lazy_packages(
    evidence: Evidence, runs: list[Run], by_name: dict[str, Run], imports: Imports
) -> Iterator[Run]:
    """For a package whose import loads none of its extensions, the one that is best known."""
    lazy = {
        run.name
        for run in runs
        if not run.result.error and run.name not in map(imports.module_holding, _opened(run))
    }
    extensions = [file for file in evidence.files if imports.module_holding(file) in lazy]
    for files in grouped(extensions, imports.module_holding):
        names = filter(None, map(imports.extension_name, files))
        found = [
            by_name[n] for n in names if n in by_name and NOT_FOR_USERS.isdisjoint(n.split("."))
        ]
        yield from sorted(found, key=_obscurity)[:1]


def _obscurity(run: Run) -> tuple[bool, int, int, int]:
    """A module that the scan knows to fail is optional, or else it is tried as an error's step."""
    return bool(run.result.error), run.name.count("._"), run.name.count("."), len(run.process.links)


def is_main_module(module: str, evidence: Evidence) -> bool:
    """Whether people install its package for this import, and that has or loads native code."""
    imports, ownership = Imports(evidence.world), evidence.environment.ownership
    place = imports.locations.get(module)
    if place is None:  # an extension of a package whose own import loads nothing
        return "._" not in module
    owner = ownership.owner(os.path.join(place, "__init__.py")) or ownership.owner(place)
    public = {name for name in imports.siblings(module) if not name.startswith("_")}
    is_named_so = owner is not None and canonical(module) in canonical(owner.name)
    has_namesake = owner and any(canonical(name) in canonical(owner.name) for name in public)
    is_only_a_part = "." in module and len(public) > 1
    if not is_named_so and (has_namesake or is_only_a_part):
        return False
    runs = (run for run in evidence.runs if run.name == module and _is_one_import(run))
    is_standard = evidence.environment.standard_module
    loads_some = any(not all(map(is_standard, _opened(run))) for run in runs)
    return loads_some or module in map(imports.module_holding, evidence.files)
