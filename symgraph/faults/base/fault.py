"""What goes wrong, as a user would see it."""

from typing import ClassVar

from msgspec import Struct

from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import FileOrPath, Wording, Words
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.finding import Source
from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.world import Run


class Fault(Struct, frozen=True, kw_only=True, eq=False):
    """A subclass names its rule, adds its facts, and describes itself."""

    rule: ClassVar[str]
    """One of `rules.toml`."""
    order: ClassVar[int] = 0
    """If faults of one rule share a cause, the one with the lowest order is shown in full."""

    subject: FileOrPath
    reach: Reach
    """Who would meet it. The severity follows from this."""
    cause: Cause
    identity: tuple[str, ...] = ()
    """What tells it from others of its rule and subject, on any machine. Baselines depend on it."""
    id_subject: FileOrPath | None = None
    """Stands for `subject` in the id, where the file that is best to show may change."""
    failed: tuple[FailedLoad, ...] = ()
    """All the failed loads that it accounts for, the one to show first."""
    run: Run | None = None
    """The process that shows it, if no load fails."""
    source: Source | None = None
    symbols: tuple[str, ...] = ()

    def describe(self, words: Words) -> Wording:
        raise NotImplementedError

    def is_for_fix(self, context: Context) -> bool:
        """Whether `fix` takes it on even as a warning. It takes on every error."""
        return self.cause.is_for_fix

    @property
    def missing_libraries(self) -> list[str]:
        """The names or paths that were asked for, and not found."""
        failures = (each.failure for each in self.failed)
        return [each.name for each in failures if isinstance(each, LibraryNotFound)]

    @property
    def loader_message(self) -> str | None:
        return (self.failed[0].failure.message or None) if self.failed else None

    @property
    def steps(self) -> tuple[str, ...]:
        """The arguments with which `symgraph load` shows it."""
        run = self.run or (self.failed[0].run if self.failed else None)
        return tuple(map(str, run.steps)) if run else ()

    @property
    def victims(self) -> list[str]:
        """What fails to load: the one that the message names, then imports, then programs."""
        if self.reach is Reach.UNREACHED:
            return []
        runs = [each.run for each in self.failed if _is_met_by_users(each)]
        if self.run:
            runs = [self.run, *self.run.history()[1:-1]]
        runs[1:] = sorted(runs[1:], key=lambda run: not run.steps)
        return [run.name for run in runs]


def _is_met_by_users(failed: FailedLoad) -> bool:
    """A scan also opens files by themselves, which no user does."""
    steps = failed.run.steps
    is_entry = failed.reach is Reach.NAMED or not steps or steps[-1].is_module
    return is_entry and failed.reach is not Reach.UNREACHED
