"""A file loads only after something that its package does not import."""

from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.base.context import Context, best_known_first, requesters
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.faults.causes.stated import ImportOrder
from symgraph.loader.failures import Failure, LibraryNotFound
from symgraph.model.action import reorder_imports
from symgraph.model.groups import grouped
from symgraph.model.text import listed
from symgraph.simulate.evidence import Reach


class PreloadNeeded(Fault, frozen=True):
    rule = "needs-preload"

    files: tuple[NativeFile, ...]
    names: tuple[str, ...]
    """The libraries that they do not find."""
    copies: tuple[NativeFile, ...]

    def describe(self, words: Words) -> Wording:
        lead, files, copies = self.failed[0], self.files, self.copies
        assert lead.working_run
        lacking = "symbols that it is not linked to"
        if copies:
            lacking = f"{listed(self.names)}, outside its search path at {words.file(copies[0])}"
        return Wording(
            [
                f"{words.who(files[0])} loads only after `import {lead.preload}`",
                f"{words.files(files, 'need')} {lacking}.",
                words.orders(lead.run, lead.working_run),
            ],
            f"`import {lead.preload}` first. Its maintainers can add that import to the package",
            [*roles(copies, "is outside the search path"), *roles(files[1:], "also needs it")],
        )


def find(context: Context) -> Iterator[Fault]:
    fixed = context.ranked(
        (each for each in context.evidence.failed_loads if each.preload), Failure
    )
    for group in grouped(
        fixed, lambda each: (context.package_or_file(requesters([each])[0]), each.preload)
    ):
        loads = best_known_first(group)
        lead, files = loads[0], requesters(loads)
        assert lead.working_run
        names = {f.failure.name: None for f in loads if isinstance(f.failure, LibraryNotFound)}
        action = reorder_imports(*map(str, lead.working_run.steps))
        # A scan does not know the order of the user's imports, but `symgraph load` does.
        is_named = lead.reach is Reach.NAMED and context.evidence.is_sequence
        # An audit already knows whether the archive's own imports run into the failure.
        reach = min(each.reach for each in loads) if context.evidence.audit else Reach.CONDITIONAL
        yield PreloadNeeded(
            files,
            tuple(names),
            tuple(file for name in names for file in context.environment.files_named(name)),
            subject=files[0],
            id_subject=requesters(group)[0],
            reach=Reach.NAMED if is_named else reach,
            cause=ImportOrder(package=context.owner(files[0]), actions=(action,)),
            identity=(str(lead.preload),),
            failed=loads,
        )
