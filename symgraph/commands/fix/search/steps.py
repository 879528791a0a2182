"""From proven changes to the actions that make them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from symgraph.commands.fix.search.state import Change
from symgraph.commands.fix.solving.sources import ReleaseSources
from symgraph.environment.manifests import group_of
from symgraph.environment.records import canonical
from symgraph.indexes.release import Release
from symgraph.installers.commands import Commands
from symgraph.installers.pip import Pip
from symgraph.model import action
from symgraph.model.action import Action, ActionKind
from symgraph.model.groups import grouped
from symgraph.model.package import Package


@dataclass(frozen=True)
class Batch:
    """The changes that one command makes."""

    changes: Sequence[Change]
    actions: Sequence[Action]

    @property
    def command(self) -> tuple[str, ...]:
        return self.actions[0].command or ()

    @property
    def package(self) -> Package:
        return self.changes[0].package

    @property
    def releases(self) -> list[Release]:
        return [new for _, new in self.changes if new]


def actions_for(
    changes: Iterable[Change], commands: Commands, sources: ReleaseSources
) -> list[Action]:
    return [step for batch in batches_of(changes, commands, sources) for step in batch.actions]


def batches_of(
    changes: Iterable[Change], commands: Commands, sources: ReleaseSources
) -> list[Batch]:
    """Removals come first, as they take shared files away. Then conda's packages, then pip's."""
    setup, project = commands.setup, commands.project
    pixi = commands.pixi(setup.environment.prefix)
    listed = pixi.manifest.sections if pixi else project.sections if project else ()
    steps = {c: replace(step_for(c, commands), _origin=sources.origin_of(c)) for c in changes}
    sections = {change: group_of(change.old, listed, setup.requirements) for change in steps}
    first = next(filter(None, sections.values()), None)

    def batch(change: Change) -> object:
        step, folder, section = (
            steps[change],
            commands.site_folder(change.old),
            sections[change] or first,
        )
        place = folder if folder and not setup.environment.contains(folder) else None
        is_stray = bool(project and change.old and canonical(change.old.name) not in project.locked)
        label = (step.version or "").partition("+")[2]
        return (
            step.kind,
            step.mode,
            step.manager,
            place,
            label,
            is_stray,
            section and section.options,
        )

    ordered = sorted(steps, key=lambda change: (bool(change.new), steps[change].manager != "conda"))
    return [
        _with_options(
            Batch(same, commands.complete_together([steps[c] for c in same])), commands, sources
        )
        for same in grouped(ordered, batch)
    ]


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


def _with_options(batch: Batch, commands: Commands, sources: ReleaseSources) -> Batch:
    """A setting such as pip's `user = true` would send the packages to another place."""
    if not (
        batch.command and batch.releases and isinstance(commands.installer(batch.actions[0]), Pip)
    ):
        return batch
    command, end = list(batch.command), batch.command.index("install") + 1
    command[end:end] = sources.wheels(batch.package).settings.options
    return replace(batch, actions=[replace(step, command=tuple(command)) for step in batch.actions])
