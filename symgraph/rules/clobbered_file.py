"""clobbered-file: two packages installed different binaries at one path."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Severity
from symgraph.model.text import count, listed
from symgraph.rules import remedies
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words


def check(evidence: Evidence) -> Iterator[Draft]:
    words = Words(evidence)
    for group in grouped(evidence.clashes, lambda clash: frozenset(clash.claims)):
        lead = group[0]
        losers = [package for package in lead.claims if package != lead.winner]
        claimants = listed([f"{package} ({package.manager})" for package in lead.claims])
        more = (
            f", and {count(len(group) - 1, 'other binary', 'other binaries')}" if group[1:] else ""
        )
        winner = lead.winner.name if lead.winner else "something else"
        is_link = lead.winner is not None and lead.claims[lead.winner].is_link
        was_link = (
            lead.claims[losers[0]].is_link
            and not is_link
            and not all(c.is_link for c in lead.claims.values())
        )
        yield Draft(
            severity=Severity.WARNING,
            subject=lead.path,
            lines=[
                f"{winner} overwrote a file of {losers[0].name}",
                f"{claimants} each installed {words.path(lead.path)}{more}.",
                f"The copy on disk is {lead.winner.name if lead.winner else 'neither'}'s.",
                f"{losers[0].name} had made it a link, so that two names would be one library."
                if was_link
                else None,
            ],
            fix=remedies.keep_one(lead.winner, losers[0]),
            identity=[package.name for package in lead.claims],
            related=[(clash.path, "is claimed twice too") for clash in group[1:]],
        )


RULE = Rule(
    name="clobbered-file",
    summary="Two packages installed different binaries at one path",
    explanation=(
        "Installers let a later package overwrite an earlier one's file, and both then count as "
        "installed. The loader sees nothing wrong, but one package runs with the other's binary."
    ),
    remedy="Uninstall the package that you do not want, then reinstall the other.",
    check=check,
)
