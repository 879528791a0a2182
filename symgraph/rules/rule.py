"""What a rule is, and how what it drafts becomes a finding."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from symgraph.analysis.evidence import Evidence, Fault
from symgraph.analysis.world import Run
from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Finding, Related, Severity, Source, Symbol
from symgraph.model.text import printable
from symgraph.rules.grouping import grouped
from symgraph.rules.wording import items

Place = NativeFile | str


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A finding, less what can be worked out the same way for every rule."""

    severity: Severity
    subject: Place
    lines: Sequence[str | None]
    """The headline, then the details. Empty ones are left out."""
    fix: str | None
    identity: Iterable[str] = ()
    """What tells it from other findings of its rule and subject, on any machine."""
    fault: Fault | None = None
    """Gives the loader's message, the steps and the line of source."""
    run: Run | None = None
    source: Source | None = None
    symbols: Iterable[str] = ()
    related: Iterable[tuple[Place, str]] = ()
    culprit: Hashable = None
    """The packages or folder at fault, if known. A rule's drafts that share it are one finding."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    summary: str
    explanation: str
    remedy: str
    check: Callable[[Evidence], Iterable[Draft]]

    def findings(self, evidence: Evidence) -> Iterator[Finding]:
        drafts = sorted(self.check(evidence), key=lambda draft: draft.severity.rank)
        for same in grouped(drafts, lambda draft: draft.culprit or id(draft)):
            yield self._finish(_joined(*same), evidence)

    def _finish(self, draft: Draft, evidence: Evidence) -> Finding:
        environment, fault = evidence.environment, draft.fault

        def relate(place: Place, role: str) -> Related:
            if isinstance(place, str):
                return Related(place, environment.ownership.owner(place), role)
            return Related(place.path, environment.owner(place), role)

        subject = relate(draft.subject, "")
        run = draft.run or (fault.run if fault else None)
        others = {(r.path, r.role): r for r in (relate(*pair) for pair in draft.related)}
        identity = [self.name, environment.portable(subject.path), *sorted(draft.identity)]
        return Finding(
            id=hashlib.sha256("\0".join(identity).encode(errors="surrogatepass")).hexdigest()[:16],
            rule=self.name,
            severity=draft.severity,
            message="\n".join(printable(line) for line in draft.lines if line),
            path=subject.path,
            package=subject.package,
            fix=draft.fix and printable(draft.fix),
            loader_message=(fault.failure.message or None) if fault else None,
            steps=tuple(map(str, run.steps)) if run else (),
            source=draft.source or (fault.load.source if fault else None),
            symbols=tuple(Symbol(name, demangle(name)) for name in dict.fromkeys(draft.symbols)),
            related=tuple(other for other in others.values() if other.path != subject.path),
        )


def _joined(lead: Draft, *rest: Draft) -> Draft:
    """The worst effect of a cause in full, and the others by their headlines."""
    headlines = dict.fromkeys(d.lines[0] for d in rest if d.lines[0] != lead.lines[0])
    more = items([*filter(None, headlines)])
    return replace(
        lead,
        lines=[*lead.lines, "For the same reason:" if more else None, *more],
        identity=[part for draft in (lead, *rest) for part in draft.identity],
        symbols=[name for draft in (lead, *rest) for name in draft.symbols],
        related=[
            *lead.related,
            *(pair for d in rest for pair in ((d.subject, "has a part too"), *d.related)),
        ],
    )
