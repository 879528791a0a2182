"""Two packages installed different binaries at one path."""

from collections.abc import Iterator

from symgraph.environment.names import is_library_name
from symgraph.environment.ownership import Clash
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles, told_apart
from symgraph.faults.causes.overwritten_file import overwritten
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.model.text import count, listed
from symgraph.simulate.evidence import Reach


class FilesClobbered(Fault, frozen=True):
    rule = "clobbered-file"

    clashes: tuple[Clash, ...]
    loser: Package
    replaces_link: bool
    """The loser had made it a link, so that two names would be one library."""

    def fix_even_as_warning(self, context: Context) -> bool:
        """Never: working environments have overwritten files too, and no load fails."""
        return False

    def describe(self, words: Words) -> Wording:
        (lead, *rest), loser = self.clashes, self.loser
        winner = told_apart(lead.winner, loser) if lead.winner else "something else"
        others = [str(package) for package in lead.claims if package not in (lead.winner, loser)]
        return Wording(
            [f"{winner} overwrote a file of {told_apart(loser, lead.winner)}"],
            related=roles((clash.path for clash in rest), "is overwritten too"),
            closing=[
                f"{listed(others)} installed it too." if others else None,
                f"The same goes for {count(len(rest), 'other binary', 'other binaries')}."
                if rest
                else None,
                f"{loser.name} had made it a link, so that two names would be one library."
                if self.replaces_link
                else None,
            ],
        )


def find(context: Context) -> Iterator[Fault]:
    for group in grouped(context.evidence.clashes, lambda clash: frozenset(clash.claims)):
        group.sort(key=lambda clash: not is_library_name(clash.path))
        lead, cause = group[0], overwritten(group[0])
        is_link = all(claim.is_link for p, claim in lead.claims.items() if lead.winner in (p, None))
        yield FilesClobbered(
            tuple(group),
            cause.loser,
            lead.claims[cause.loser].is_link and not is_link and is_library_name(lead.path),
            subject=lead.path,
            reach=Reach.CONDITIONAL,
            cause=cause,
            identity=tuple(package.name for package in lead.claims),
        )
