"""needs-preload: a file loads only after something that its package does not import."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence, Reach
from symgraph.loader.failures import Failure, LibraryNotFound
from symgraph.model.finding import Severity
from symgraph.model.text import listed
from symgraph.rules.grouping import Case, grouped, party, ranked, requesters
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    cured = ranked(evidence, (fault for fault in evidence.faults if fault.preload), Failure)
    for group in grouped(cured, lambda c: (party(requesters([c])[0], evidence), c.fault.preload)):
        yield _draft(group, evidence)


def _draft(group: list[Case[Failure]], evidence: Evidence) -> Draft:
    words, lead, files = Words(evidence), group[0].fault, requesters(group)
    assert lead.working_run
    names = list({c.failure.name: None for c in group if isinstance(c.failure, LibraryNotFound)})
    copies = [file for name in names for file in evidence.environment.files_named(name)]
    lacking = "symbols that it is not linked to"
    if copies:
        lacking = f"{listed(names)}, off its search path at {words.file(copies[0])}"
    # In `load`, the sequence that the user named does fail.
    is_named_step = lead.reach is Reach.NAMED and evidence.is_sequence
    return Draft(
        severity=Severity.ERROR if is_named_step else Severity.WARNING,
        subject=files[0],
        lines=[
            f"{words.who(files[0])} loads only after `import {lead.preload}`",
            f"{words.files(files)} {verb('need', files)} {lacking}.",
            f"{sentence(words.order(lead.run))} fails, and {words.order(lead.working_run)} works.",
        ],
        fix=f"`import {lead.preload}` first. Its maintainers can add that import to the package",
        identity=[str(lead.preload)],
        fault=lead,
        related=[
            *((copy, "lies here") for copy in copies),
            *((f, "also needs it") for f in files[1:]),
        ],
    )


RULE = Rule(
    name="needs-preload",
    summary="A file loads only after something that its package does not import",
    explanation=(
        "Its library lies in another package, off its search path. Once that package is imported "
        "the library is in the process already, and the loader matches it by name."
    ),
    remedy="Import the other package first, or link the file with an $ORIGIN search path to it.",
    check=check,
)
