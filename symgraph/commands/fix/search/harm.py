"""Finds what an edit breaks, or leaves broken, that no reported problem shows."""

import os
from collections.abc import Iterator

from symgraph.commands.fix.search.outcomes import modules_of, sites_of
from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.commands.fix.solving.inventory import identity
from symgraph.environment.names import is_library_name
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.faults.base.problem import Problem
from symgraph.model.finding import Severity


def newly_broken(before: EnvironmentState, after: EnvironmentState) -> Pin | None:
    """A requirement that held, or that a new release brings, and that does not hold."""
    known = {(identity(pin.requirer), canonical(pin.name)) for pin in before.inventory.broken}
    for pin in after.inventory.broken:
        # A channel may have corrected the requirements of a release since it was installed.
        is_reinstalled = after.edit.touches(pin.requirer) and pin.requirer in before.packages
        was_broken = is_reinstalled and not before.inventory.holds(pin)
        if not was_broken and (identity(pin.requirer), canonical(pin.name)) not in known:
            return pin
    return None


def losses(before: EnvironmentState, after: EnvironmentState) -> Iterator[str]:
    """What worked before and is now broken in a way that no further change would fix."""
    yield from _lost_modules(before, after)
    yield from _lost_libraries(before, after)
    for steps, error in after.outcomes.python_errors.items():
        if steps in before.outcomes.imported:
            yield f"`import {', '.join(steps)}` would fail: {error}"
    # A problem also goes away when a file is not read.
    added = {identity(change.new.package) for change in after.edit.changes if change.new}
    known = {each.path for each in before.scan.evidence.unchecked}
    for each in sorted(after.scan.evidence.unchecked):
        owner = after.environment.ownership.owner(each.path)
        is_binary = not each.path.endswith(".py") and each.path not in known
        if is_binary and owner and identity(owner) in added:
            yield f"{os.path.basename(each.path)} {each.reason}"


def failed_loads(
    target: Problem, before: EnvironmentState, after: EnvironmentState
) -> Iterator[str]:
    """The loads that worked, or that `target` is about, and that fail. A note may hide them."""
    then, now = before.outcomes, after.outcomes
    for path in sorted(then.loaded.keys() & now.unloadable.keys()):
        # An unused plugin is tried with any available host, so its result can vary.
        if path in then.in_use or _links_what_changes(path, before, after):
            yield f"{os.path.basename(path)} would no longer load"
    first, *rest = target.singles
    # An optional module that never loaded may keep failing, if a warning reports it.
    warned = {each.path for each in after.singles if each.severity is Severity.WARNING}
    errors = [each for each in rest if each.severity is Severity.ERROR and each.path not in warned]
    for single in (first, *errors):
        # The file's other faults are problems of their own.
        others = then.unloadable.get(single.path, set()) - {single.lead.loader_message}
        if single.path in then.unloadable and now.unloadable.get(single.path, others) - others:
            yield f"{os.path.basename(single.path)} would still not load"
        if (
            error := now.python_errors.get(single.steps)
        ) and single.steps not in then.python_errors:
            yield f"`import {', '.join(single.steps)}` would still fail: {error}"


def _links_what_changes(path: str, before: EnvironmentState, after: EnvironmentState) -> bool:
    paths = [path]
    for each in paths:  # the list grows in this loop
        paths += before.outcomes.loaded.get(each, set()).difference(paths)
    owners = map(before.environment.ownership.owner, paths)
    return any(owner and after.edit.touches(owner) for owner in owners)


def _lost_libraries(before: EnvironmentState, after: EnvironmentState) -> Iterator[str]:
    """A package may be removed only as a second copy of something that stays."""
    for old in (old for old, new in after.edit.changes if old in before.packages and not new):
        assert old
        paths = before.environment.ownership.installed[old].files
        names = sorted(filter(is_library_name, map(os.path.basename, paths)))
        is_replaced = after.environment.ownership.named(old.name) is not None
        if names and not is_replaced and not any(map(after.environment.files_named, names)):
            yield f"{names[0]} would be gone"


def _lost_modules(before: EnvironmentState, after: EnvironmentState) -> Iterator[str]:
    entries = after.environment.filesystem.entries
    for old in (old for old, _ in after.edit.changes if old and old in before.packages):
        sites = sites_of(old, before.environment)
        present = {name.partition(".")[0] for site in sites for name in entries(site)}
        for module in sorted(modules_of(old, before.environment)):
            if (top := module.partition(".")[0]) not in present:
                yield f"the module {top} would be gone"
