"""Which failed loads each finding is about, and between which files each one failed.

A finding keeps its files and the loader's message, but not the faults that it was drawn from. The
message leads back to the first of them. The others are of the same kind, in the same files.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from symgraph.analysis.evidence import Evidence, Fault
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import (
    DoubtfulCopy,
    FileRefused,
    HostTooOld,
    LibraryNotFound,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.loader.image import Image
from symgraph.model.finding import Finding
from symgraph.model.text import count, dotted


@dataclass(frozen=True)
class Breach:
    """A need of one file that went unmet."""

    culprit: NativeFile | str
    """The file that fell short, or the name of what is not there."""
    problem: str
    """A few words on the culprit, such as "lacks 5 symbols"."""
    symbols: Sequence[str] = ()


def files_of(finding: Finding) -> list[str]:
    return list(dict.fromkeys((finding.path, *(related.path for related in finding.related))))


def faults_by_finding(evidence: Evidence, findings: Sequence[Finding]) -> dict[str, list[Fault]]:
    """By the finding's id, with the fault that it quotes first."""
    by_message: dict[str | None, list[Fault]] = defaultdict(list)
    for fault in evidence.faults:
        by_message[fault.failure.message or None].append(fault)

    blamed: dict[str, list[Fault]] = {}
    claims: dict[tuple[object, str | None], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.loader_message and (quoted := by_message[finding.loader_message]):
            lead = _lead(finding, quoted)
            blamed[finding.id] = [lead]
            for path in files_of(finding):
                claims[_kind(lead), path].append(finding)

    seen = {(key, fault.failure.message, _requester(fault)) for key, (fault,) in blamed.items()}
    for fault in evidence.faults:
        if rivals := claims.get((_kind(fault), _requester(fault))):
            key = _likeliest(fault, rivals).id
            if (identity := (key, fault.failure.message, _requester(fault))) not in seen:
                seen.add(identity)
                blamed[key].append(fault)
    return blamed


def breaches(finding: Finding, faults: Sequence[Fault]) -> Iterator[tuple[Fault, Image, Breach]]:
    """The faults that lie between two files, each with the file whose need went unmet."""
    requesters = set(map(_requester, faults))
    roles = {finding.path: ""} | {related.path: related.role for related in finding.related}
    others = {path: role for path, role in roles.items() if path not in requesters}
    for fault in faults:
        if requester := fault.failure.requester:
            yield from ((fault, requester, breach) for breach in _breaches(fault, others))


def _breaches(fault: Fault, others: Mapping[str, str]) -> Iterator[Breach]:
    """`others` are the finding's files that have no unmet need themselves, with their roles."""
    match failure := fault.failure:
        case LibraryNotFound():
            skipped = filter(None, (attempt.passed_over for attempt in failure.attempts))
            file = next((file for file in skipped if file.path in others), None)
            yield Breach(file, "passed over") if file else Breach(failure.name, "not found")
        case FileRefused():
            yield Breach(failure.file, "cannot be loaded")
        case VersionNotFound():
            yield Breach(failure.provider.file, f"lacks {failure.version}", failure.symbols())
        case HostTooOld():
            culprit = failure.provider.file if failure.provider else failure.system
            names = failure.requester.binary.imports.names(failure.rows)
            yield Breach(culprit, f"older than {dotted(failure.needed)}", names)
        case SymbolsNotFound():
            yield from _lacking(fault, failure, others)
        case DoubtfulCopy():
            yield Breach(failure.winner, "wrong copy")


def _lacking(fault: Fault, failure: SymbolsNotFound, others: Mapping[str, str]) -> list[Breach]:
    """A finding names the files that should have the symbols before any other in scope."""
    names = sorted(set(failure.requester.binary.imports.names(failure.rows)))
    in_scope = {image.file.path: image.file for image in failure.scope}
    named = [path for path in others if path in in_scope]
    providers = [in_scope[path] for path in named if others[path] == others[named[0]]]
    providers = [fault.shadow.winner.file] if fault.shadow else providers
    if not providers:
        return [Breach("undefined symbols", count(len(names), "symbol"), names)]
    share = "some of " if len(providers) > 1 and len(names) > 1 else ""
    return [
        Breach(file, f"lacks {share}{count(len(names), 'symbol')}", names) for file in providers
    ]


def _lead(finding: Finding, quoted: Sequence[Fault]) -> Fault:
    files = files_of(finding)

    def fit(fault: Fault) -> tuple[bool, bool, bool]:
        has_steps = tuple(map(str, fault.run.steps)) == finding.steps
        return _requester(fault) in files, has_steps, _requester(fault) == finding.path

    return max(quoted, key=fit)


def _likeliest(fault: Fault, rivals: Sequence[Finding]) -> Finding:
    """One file can lack two libraries for two reasons."""
    failure = fault.failure

    def fit(finding: Finding) -> tuple[bool, bool]:
        is_named = isinstance(failure, LibraryNotFound) and failure.name in finding.message
        return finding.loader_message == failure.message, is_named

    return max(rivals, key=fit)


def _kind(fault: Fault) -> object:
    if fault.shadow or fault.preload:
        return bool(fault.shadow), bool(fault.preload)
    return type(fault.failure)


def _requester(fault: Fault) -> str | None:
    return fault.failure.requester.file.path if fault.failure.requester else None
