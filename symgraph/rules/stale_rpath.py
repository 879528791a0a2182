"""stale-rpath: a search path leads into a build folder, a missing folder or the working folder."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Severity
from symgraph.model.text import count, listed
from symgraph.rules.grouping import grouped, party
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words


def check(evidence: Evidence) -> Iterator[Draft]:
    words, origin = Words(evidence), evidence.world.loader.ORIGIN
    paths = sorted(evidence.stale_paths, key=lambda path: (not path.relied_on_for, path.problem))
    for group in grouped(paths, lambda path: party(path.file, evidence)):
        lead = group[0]
        outlook = "Nothing is found through it."
        if lead.relied_on_for:
            outlook = f"It finds {listed(lead.relied_on_for)} there, and only while that stays so."
        yield Draft(
            severity=Severity.WARNING if lead.relied_on_for else Severity.NOTE,
            subject=lead.file,
            lines=[
                f"{words.who(lead.file)} has a search path that leads {lead.problem}",
                f"The {lead.tag} of {words.file(lead.file)} has {lead.entry or 'an empty entry'}.",
                outlook,
                f"Its package has {count(len(group) - 1, 'more such entry', 'more such entries')}."
                if group[1:]
                else None,
            ],
            fix=f"link it with search paths that start at its own folder, {origin}",
            identity=lead.relied_on_for,
            related=[(path.file, f"searches {path.entry}") for path in group[1:]],
        )


RULE = Rule(
    name="stale-rpath",
    summary="A search path leads into a build folder, a missing folder or the working folder",
    explanation=(
        "Such an entry is left over from the build. It is harmless while nothing is found through "
        "it. A file that does rely on one stops loading when the folder is cleaned, on another "
        "machine, or from another working folder."
    ),
    remedy="Link with a search path relative to $ORIGIN, or set one with `patchelf --set-rpath`.",
    check=check,
)
