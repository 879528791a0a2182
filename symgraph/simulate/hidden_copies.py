"""Finds packages that are installed twice, where the copy that comes first makes a load fail.

Nearly every search path hides something, usually without harm. So a copy is blamed only if the same
steps work after its folder is moved to the end of the path.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from symgraph.environment.filesystem import is_under
from symgraph.model.groups import grouped
from symgraph.python.runtime import PythonRuntime
from symgraph.simulate.evidence import FailedLoad, HiddenCopy, Hiding, Reach
from symgraph.simulate.world import Run, World


def find_hiding(
    world: World, failed_loads: Iterable[FailedLoad], is_sound: Callable[[Run], bool] = bool
) -> dict[FailedLoad, Hiding]:
    """Find the hidden copy behind each failure. `is_sound` can reject a retry that loads."""
    reached = [f for f in failed_loads if f.run.session and f.reach is not Reach.UNREACHED]
    found: dict[FailedLoad, Hiding] = {}
    for folder in _hiding_folders(world) if reached else ():
        demoted, dropped = _reordered(world, folder, [folder]), _reordered(world, folder, [])
        copies = list(_copies(world, demoted))
        suspects = [f for f in reached if copies and _could_cause(folder, f, world)]
        for same in grouped(suspects, lambda each: each.run):
            retry = _retry_if_it_works(demoted, same)
            if retry and (used := _imported_copies(copies, same[0].run, retry)) and is_sound(retry):
                hiding = Hiding(
                    folder, used, is_folder_needed=_retry_if_it_works(dropped, same) is None
                )
                found = dict.fromkeys(same, hiding) | found
    return found


def _hiding_folders(world: World) -> list[str]:
    """The search path folders that have a module with the same name as one in a later folder."""
    if world.runtime is None:
        return []
    filesystem, python = world.environment.filesystem, world.runtime.python
    folders = [*dict.fromkeys((*world.runtime.pythonpath_folders, *python.site_folders))]
    names = [{name.partition(".")[0] for name in filesystem.entries(f)} for f in folders]
    return [
        folder
        for place, folder in enumerate(folders)
        if any((names[place] & later) - {"__pycache__"} for later in names[place + 1 :])
    ]


def _reordered(world: World, folder: str, last: list[str]) -> World:
    """The world without `folder` on the search path, and with `last` at its end."""
    assert world.runtime
    python, files = world.runtime.python, world.environment.files
    sites = (*(site for site in python.site_folders if site != folder), *last)
    leading = [each for each in world.runtime.pythonpath_folders if each != folder]
    variables = {**world.loader.machine.variables, "PYTHONPATH": ""}
    runtime = PythonRuntime(
        replace(python, site_folders=sites), variables, files.filesystem, files.store.cache, leading
    )
    return replace(world, runtime=runtime)


def _copies(world: World, demoted: World) -> Iterator[HiddenCopy]:
    assert world.runtime
    assert demoted.runtime
    real, others = world.environment.filesystem.real, demoted.runtime.top_level_modules()
    for name, path in world.runtime.top_level_modules().items():
        first, hidden = real(path), real(others.get(name, path))
        if first and hidden and first != hidden:
            yield HiddenCopy(name, first, hidden)


def _could_cause(folder: str, failed: FailedLoad, world: World) -> bool:
    """Do not blame the order if the failing file is in one of the environment's own folders."""
    environment = world.environment
    is_own = environment.contains(environment.root_for(folder))
    return not (is_own and is_under(failed.load.name, folder))


def _retry_if_it_works(world: World, failed: list[FailedLoad]) -> Run | None:
    """Repeat the steps in `world`. Return the run if the earlier failures are gone."""
    run = world.start
    for step in (step for stage in failed[0].run.history() for step in stage.steps[-1:]):
        run = run.then(step)
    names = {os.path.basename(each.load.name) for each in failed}
    failing = (load for load in run.result.loads if load.outcome.failures and not load.recovered)
    is_absent = any(each.name == run.name and not each.swallowed for each in run.result.missed)
    if run.result.error or is_absent or any(os.path.basename(x.name) in names for x in failing):
        return None
    return run


def _imported_copies(
    copies: list[HiddenCopy], failing: Run, working: Run
) -> tuple[HiddenCopy, ...]:
    """The copies that either run imports. If some load a library, return only those."""
    sessions = [run.session for run in (failing, working) if run.session]
    copies = [copy for copy in copies if any(each.has_imported(copy.name) for each in sessions)]
    stages = (*failing.history(), *working.history())
    paths = {load.name for stage in stages for load in stage.result.loads}
    paths.update(image.file.path for run in (failing, working) for image in run.process.links)
    native = [
        c for c in copies if any(is_under(p, c.first) or is_under(p, c.hidden) for p in paths)
    ]
    return tuple(native or copies)
