"""Two files have one library name, and the one that wins does harm."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, either
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.loader.failures import DoubtfulCopy, Failure, SymbolsNotFound, VersionNotFound
from symgraph.loader.image import Image, Link
from symgraph.model.action import Action, manual, reorder_imports, unset_variable
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import FailedLoad, Shadow
from symgraph.simulate.steps import Step


class Arrival(Enum):
    """How the wrong copy met the file that it breaks."""

    PRELOADED = auto()
    LIBRARY_PATH = auto()
    USER_FROM_LIBRARY_PATH = auto()
    """A variable brought in the file that needs the other copy."""
    DEPENDENCY = auto()
    LOADED_FIRST = auto()


class Route(NamedTuple):
    way: Arrival
    file: NativeFile
    """The winner, or for DEPENDENCY and USER_FROM_LIBRARY_PATH the other file involved."""
    variable: str = ""
    entry: str = ""


class LibraryShadowed(Fault, frozen=True):
    shadow: Shadow
    route: Route
    versions: tuple[str, ...]
    """The symbol versions that the winner lacks."""
    ignores_rpath: bool
    """The file that pulls in the winner has a RUNPATH, which turns off the program's RPATH."""


class CopyInDoubt(Fault, frozen=True):
    failure: DoubtfulCopy


def find(context: Context) -> Iterator[Fault]:
    def rivals(shadow: Shadow) -> frozenset[Hashable]:
        return frozenset(map(context.party, (shadow.winner.file, shadow.loser)))

    loads = context.ranked((each for each in context.evidence.failed_loads if each.shadow), Failure)
    groups = grouped(loads, lambda each: each.shadow and each.shadow.winner.file)
    shadows = [shadow for group in groups if (shadow := group[0].shadow)]
    names = Counter(map(rivals, shadows))
    for group, shadow in zip(groups, shadows, strict=True):
        key = ("rivals", rivals(shadow)) if names[rivals(shadow)] > 1 else None
        yield _shadowed(tuple(group), shadow, key, context)
    for doubts in grouped(context.failed(DoubtfulCopy), lambda each: each.failure.winner):
        failure, reach = doubts[0].failure, doubts[0].effective_reach
        action = manual("load-first", (failure.loser or failure.requester.file).path)
        cause = Cause(kind="import-order", package=context.owner(failure.winner), actions=(action,))
        yield CopyInDoubt(
            failure,
            subject=failure.winner,
            reach=reach,
            cause=cause,
            identity=(failure.name,),
            failed=tuple(doubts),
        )


def _shadowed(
    group: tuple[FailedLoad, ...], shadow: Shadow, rivals: Hashable, context: Context
) -> Fault:
    """`rivals` is set if the same two packages compete for other names too."""
    lead, variable = group[0], context.loader.PRELOAD
    link = _link_to(shadow.winner, lead)
    route = _route(lead, shadow.winner, link, context)
    subject = route.file if route.way is Arrival.DEPENDENCY else shadow.winner.file
    owner, loser = context.owner(subject), shadow.loser.path
    if route.variable:
        unset = unset_variable(route.variable, route.entry)
        cause = Cause(kind="variable", package=owner, actions=(unset,), key=("entry", route.entry))
    elif rivals:
        cause = Cause(kind="conflict", package=owner, actions=(manual("keep-one"),), key=rivals)
    else:
        order = reorder_imports(*map(str, lead.working_run.steps)) if lead.working_run else None
        preload = context.put_first(loser, variable) if variable else None
        if preload is None:
            preload = manual("load-first", loser)
        elif not _works_with(preload, lead):
            preload = manual("separate-processes")
        cause = Cause(kind="import-order", package=owner, actions=either(order, preload))
    failures = [each.failure for each in group]
    paths = subject.binary.search_paths if subject.binary else ()
    return LibraryShadowed(
        shadow,
        route,
        tuple({f.version: None for f in failures if isinstance(f, VersionNotFound)}),
        link is not None and link.owner is None and any(p.tag == "RUNPATH" for p in paths),
        subject=subject,
        reach=lead.effective_reach,
        cause=cause,
        identity=(shadow.name,),
        failed=group,
        symbols=tuple(name for failure in failures for name in _symbols(failure)),
    )


def _works_with(setting: Action, failed: FailedLoad) -> bool:
    """Whether every step then works. The other copy's users may need what only that one has."""
    world = failed.run.world
    variables = {**world.loader.machine.variables, setting.variable or "": setting.value or ""}
    run = replace(world.but(variables=variables), runtime=world.runtime).start
    for stage in failed.run.history()[1:]:
        # R's `library()` is not a step, so its loads are repeated one by one.
        opened = (x for x in stage.result.loads if x is failed.load or not x.outcome.failures)
        for step in stage.steps[-1:] or [Step(x.name, mode=x.mode) for x in opened]:
            run = run.then(step)
    loads = (load for stage in run.history() for load in stage.result.loads)
    is_mended = not any(load.outcome.failures for load in loads if load.name == failed.load.name)
    return is_mended and not any(stage.result.error for stage in run.history())


def _route(failed: FailedLoad, winner: Image, link: Link | None, context: Context) -> Route:
    loader, user = context.loader, failed.failure.requester
    if loader.PRELOAD and (
        entry := _preloaded(winner, loader.machine.variables.get(loader.PRELOAD, ""))
    ):
        return Route(Arrival.PRELOADED, winner.file, loader.PRELOAD, entry.path)
    if link and link.via in loader.variables_used():
        return Route(Arrival.LIBRARY_PATH, winner.file, link.via, os.path.dirname(winner.path))
    is_outside = user is not None and not context.environment.contains(user.file.path)
    if (
        user
        and is_outside
        and (way := _link_to(user, failed))
        and way.via in loader.variables_used()
    ):
        return Route(Arrival.USER_FROM_LIBRARY_PATH, user.file, way.via, os.path.dirname(user.path))
    if winner.parent:
        return Route(Arrival.DEPENDENCY, winner.parent.file)
    return Route(Arrival.LOADED_FIRST, winner.file)


def _symbols(failure: Failure) -> list[str]:
    if isinstance(failure, SymbolsNotFound):
        return failure.requester.binary.imports.names(failure.rows)
    return failure.symbols() if isinstance(failure, VersionNotFound) else []


def _preloaded(image: Image | None, preloads: str) -> Image | None:
    """The entry of LD_PRELOAD that is `image`, or that pulled it in."""
    names = re.findall(r"[^\s:]+", preloads)
    while image and not any(map(image.path.endswith, names)):
        image = image.parent
    return image


def _link_to(image: Image, failed: FailedLoad) -> Link | None:
    """The dependency through which `image` entered the process."""
    links = failed.links.get(image.parent, ()) if image.parent else ()
    return next((link for link in links if link.image is image), None)
