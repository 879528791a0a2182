"""Two packages installed different binaries at one path."""

from collections.abc import Iterator

from symgraph.environment.names import is_library_name
from symgraph.environment.ownership import Clash
from symgraph.faults.causes.overwritten_file import overwritten
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.simulate.evidence import Reach


class FilesClobbered(Fault, frozen=True):
    clashes: tuple[Clash, ...]
    loser: Package
    replaces_link: bool
    """The loser had made it a link, so that two names would be one library."""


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
