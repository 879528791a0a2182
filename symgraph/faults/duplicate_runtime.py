"""Two copies of a runtime, such as OpenMP's, are in one process."""

from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles, sentence
from symgraph.faults.causes.stated import Conflict
from symgraph.model.action import manual
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import Reach, Runtimes


class RuntimeDuplicated(Fault, frozen=True):
    rule = "duplicate-runtime"

    runtimes: Runtimes
    all_copies: tuple[NativeFile, ...]
    """The copies of this runtime in all simulated processes."""

    def fix_even_as_warning(self, context: Context) -> bool:
        """No load fails, and the two often work side by side."""
        return False

    def describe(self, words: Words) -> Wording:
        found, run = self.runtimes, self.runtimes.run
        return Wording(
            [
                f"{len(found.copies)} {found.kind} runtimes share one process",
                f"{sentence(words.order(run) if run.steps else run.action)} brings in:",
                *(f"  {words.file(copy)}" for copy in found.copies),
                found.harm,
            ],
            f"take the packages that use {found.kind} from one source, so that they share a "
            "runtime",
            roles(self.all_copies, f"is another {found.kind} runtime"),
        )


def find(context: Context) -> Iterator[Fault]:
    found = sorted(context.evidence.runtimes, key=lambda r: (r.reach, len(r.run.process.links)))
    for group in grouped(found, lambda each: each.kind):
        lead, last = group[0], group[0].copies[-1]
        yield RuntimeDuplicated(
            lead,
            tuple({copy: None for each in group for copy in each.copies}),
            subject=last,
            reach=max(lead.reach, Reach.CONDITIONAL),  # it loads, and may well work
            cause=Conflict(package=context.owner(last), actions=(manual("one-source"),)),
            identity=tuple(context.environment.portable(copy.path) for copy in lead.copies),
            run=lead.run,
        )
