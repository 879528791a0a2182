"""Which files load and which imports work. A finding can disappear while its load still fails."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from symgraph.commands.shared.real_steps import NOT_FOR_USERS
from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import is_under
from symgraph.model.package import Package
from symgraph.simulate.evidence import Evidence


@dataclass(frozen=True)
class Outcomes:
    loaded: Mapping[str, set[str]] = field(default_factory=dict)
    """Each file that some process loaded, with the files that it links."""
    in_use: set[str] = field(default_factory=set)
    """The files that an import or a program loads. The others were only opened by the scan."""
    unloadable: Mapping[str, set[str]] = field(default_factory=dict)
    """The loader's errors, by the path of a file that no process could load."""
    imported: set[tuple[str, ...]] = field(default_factory=set)
    """The steps that succeeded."""
    failed_steps: set[tuple[str, ...]] = field(default_factory=set)
    """The steps that fail because a load fails."""
    python_errors: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """The steps that fail in Python code, as when a module is missing, with the error."""
    used: Mapping[str, set[str]] = field(default_factory=dict)
    """What the import of each installed Python package imports."""


def outcomes_of(simulations: Sequence[Evidence]) -> Outcomes:
    """The first of `simulations` must be a scan."""
    loaded, in_use, python_errors = dict[str, set[str]](), set[str](), {}
    imported, failed_steps = set[tuple[str, ...]](), set[tuple[str, ...]]()
    errors: dict[str, set[str]] = defaultdict(set)
    for evidence in simulations:
        for run in evidence.runs:
            result, steps = run.result, tuple(map(str, run.steps))
            for outcome in (load.outcome for load in result.loads if not load.outcome.failures):
                for image, links in outcome.links.items():
                    if image.file.path not in loaded:
                        loaded[image.file.path] = {x.image.file.path for x in links if x.image}
                if all(step.is_module for step in run.steps):
                    in_use.update(image.file.path for image in outcome.links)
            if steps and result.non_native_error:
                python_errors[steps] = result.non_native_error
            elif steps and result.error:
                failed_steps.add(steps)
            elif steps and not any(x.outcome.failures and not x.swallowed for x in result.loads):
                imported.add(steps)  # past a load that may fail, nothing was followed
        for failed in (failed for failed in evidence.failed_loads if failed.is_fatal):
            for image in filter(None, (failed.failure.requester, failed.load.outcome.root)):
                errors[image.file.path].add(failed.failure.message)
    unloadable = {path: messages for path, messages in errors.items() if path not in loaded}
    used = dict(_used(simulations[0]))
    return Outcomes(loaded, in_use, unloadable, imported, failed_steps, python_errors, used)


def _used(scan: Evidence) -> Iterator[tuple[str, set[str]]]:
    """What each package imports. Single-file modules are skipped, as they are often scripts."""
    environment, runtime = scan.environment, scan.world.runtime
    places = runtime.top_level_modules() if runtime else {}
    names = places.keys() - NOT_FOR_USERS
    for run in scan.runs:
        if run.session and len(run.steps) == 1 and run.name in names:
            source = environment.filesystem.real(os.path.join(places[run.name], "__init__.py"))
            if source and environment.ownership.owner(source):
                yield run.name, run.session.imported_packages()


def sites_of(package: Package, environment: Environment) -> set[str]:
    """The folders that may hold the package's modules. A `.pth` file can add nested ones."""
    python, record = environment.python, environment.ownership.installed[package]
    marker = f"{os.sep}site-packages{os.sep}"
    found = {"".join(path.rpartition(marker)[:2])[:-1] for path in record.files}
    if package.manager != "conda":
        found.add(os.path.dirname(record.record or ""))
    return found.union(python.site_folders if python else ()) - {""}


def modules_of(package: Package, environment: Environment) -> set[str]:
    """The outermost modules that people import. In a namespace, that is as `google.protobuf`."""
    files, found = environment.ownership.installed[package].files, set()
    sites = sorted(sites_of(package, environment), key=len, reverse=True)
    for path in (path for path in files if path.endswith((".py", ".so", ".pyd"))):
        if site := next((site for site in sites if is_under(path, site)), None):
            *folders, name = os.path.relpath(path, site).split(os.sep)
            depths = range(1, len(folders) + 1)
            own = (n for n in depths if os.path.join(site, *folders[:n], "__init__.py") in files)
            parts = [*folders, name.partition(".")[0]][: next(own, None)]
            is_native = not name.endswith(".py")
            is_library = is_native and parts[-1].startswith("lib") and name.startswith(parts[-1])
            # A lone source in a namespace may be a script, and importing that would run it.
            is_script = not is_native and len(parts) > max(1, len(folders))
            is_private = parts[-1].endswith("__mypyc") or (not is_native and parts[-1][:1] == "_")
            is_public = not (is_library or is_script or is_private) and NOT_FOR_USERS.isdisjoint(
                parts
            )
            if is_public and all(part.isidentifier() for part in parts):
                found.add(".".join(parts))
    return found
