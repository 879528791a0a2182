"""What goes wrong, as a user would see it."""

from msgspec import Struct

from symgraph.analysis.evidence import FailedLoad, Reach
from symgraph.analysis.world import Run
from symgraph.diagnosis.cause import Cause
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Source

Place = NativeFile | str


class Symptom(Struct, frozen=True, kw_only=True, eq=False):
    """A subclass adds the facts that its wording needs."""

    subject: Place
    reach: Reach
    cause: Cause
    identity: tuple[str, ...] = ()
    """What tells it from others of its rule and subject, on any machine. Baselines depend on it."""
    id_subject: Place | None = None
    """Stands for `subject` in the id, where the file that is best to show may change."""
    failed: tuple[FailedLoad, ...] = ()
    """All the failed loads that it accounts for, the one to show first."""
    run: Run | None = None
    """The process that shows it, if no load fails."""
    source: Source | None = None
    symbols: tuple[str, ...] = ()
