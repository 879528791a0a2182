"""What goes wrong, as a user would see it."""

from msgspec import Struct

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause
from symgraph.model.finding import Source
from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.world import Run

FileOrPath = NativeFile | str


class Fault(Struct, frozen=True, kw_only=True, eq=False):
    """A subclass adds the facts that its wording needs."""

    subject: FileOrPath
    reach: Reach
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
