"""clobbered-file: two packages installed different binaries at one path."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.environment.names import is_library_name
from symgraph.model.finding import Severity
from symgraph.model.text import count, listed
from symgraph.rules import remedies
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, told_apart


def check(evidence: Evidence) -> Iterator[Draft]:
    words = Words(evidence)
    for group in grouped(evidence.clashes, lambda clash: frozenset(clash.claims)):
        lead, *rest = sorted(group, key=lambda clash: not is_library_name(clash.path))
        loser = next(package for package in lead.claims if package != lead.winner)
        claimants = listed([f"{package} ({package.manager})" for package in lead.claims])
        more = f", and {count(len(rest), 'other binary', 'other binaries')}" if rest else ""
        winner = told_apart(lead.winner, loser) if lead.winner else "something else"
        is_link = [claim.is_link for p, claim in lead.claims.items() if lead.winner in (p, None)]
        is_split = lead.claims[loser].is_link and not all(is_link) and is_library_name(lead.path)
        yield Draft(
            severity=Severity.WARNING,
            subject=lead.path,
            lines=[
                f"{winner} overwrote a file of {told_apart(loser, lead.winner)}",
                f"{claimants} each installed {words.path(lead.path)}{more}.",
                f"The copy on disk is from {winner}.",
                f"{loser.name} had made it a link, so that two names would be one library."
                if is_split
                else None,
            ],
            fix=remedies.keep_one(lead.winner, loser),
            identity=[package.name for package in lead.claims],
            related=[(clash.path, "is claimed twice too") for clash in rest],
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
