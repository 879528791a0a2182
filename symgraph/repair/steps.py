"""From proven changes to the actions that make them, and those that undo them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from symgraph.model import action
from symgraph.model.action import Action, ActionKind
from symgraph.model.groups import grouped
from symgraph.repair.commands import Commands
from symgraph.repair.state import Change


def actions_for(changes: Iterable[Change], commands: Commands) -> list[Action]:
    return _completed([step_for(change, commands) for change in changes], commands)


def undo_for(changes: Iterable[Change], commands: Commands) -> list[Action]:
    """A reinstall leaves the same release, so there is nothing to undo."""
    installed, steps = commands.setup.environment.ownership.installed, []
    for change in changes:
        step, old = step_for(change, commands), change.old
        if old is None:
            steps.append(replace(step, kind=ActionKind.REMOVE))
        elif step.mode is None:
            back = replace(step, kind=ActionKind.INSTALL, version=old.version)
            back = replace(back, build=installed[old].build)
            # Only a reinstall fetches a package from the path or URL that it came from.
            steps.append(back if commands.complete(back).command else action.reinstall(old))
    return [replace(step, caveats=()) for step in _completed(steps, commands)]


def step_for(change: Change, commands: Commands) -> Action:
    """Without its command."""
    old, new = change
    if new is None:
        return action.remove(change.package)
    installed, manager = commands.setup.environment.ownership.installed, change.package.manager
    if old and (old.version, installed[old].build) == (new.package.version, new.build):
        return action.reinstall(old)
    if old is None and manager != "conda":
        counts = Counter(package.manager for package in installed if package.manager != "conda")
        manager = max(counts, key=counts.__getitem__, default=manager)
    return Action(
        kind=ActionKind.INSTALL,
        package=change.package.name,
        manager=manager,
        version=new.package.version,
        build=new.build,
        path=installed[old].record if old else None,
    )


def _completed(steps: Sequence[Action], commands: Commands) -> list[Action]:
    """Removals come first, as they take shared files away. Then conda's packages, then pip's."""

    def batch(step: Action) -> object:
        folder = commands.site_folder(commands.setup.installed(step))
        is_elsewhere = folder and not commands.setup.environment.contains(folder)
        label = (step.version or "").partition("+")[2]
        return step.kind, step.mode, step.manager, folder if is_elsewhere else None, label

    ordered = sorted(steps, key=lambda s: (s.kind is not ActionKind.REMOVE, s.manager != "conda"))
    return [done for same in grouped(ordered, batch) for done in commands.complete_together(same)]
