"""What a traced command wrote to standard error, read as `explain` reads a log.

Some faults never come to the loader, such as a module that is built for another Python.
"""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgraph.analysis.evidence import Evidence
from symgraph.model.explanation import Conclusion
from symgraph.model.finding import Finding, Severity
from symgraph.model.run import is_failure
from symgraph.queries.reports import Verdict
from symgraph.runtime.trace.recording import Recording

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)


@dataclass(frozen=True)
class Printed:
    findings: tuple[Finding, ...] = ()
    """Those that account for the text, the likeliest first."""
    is_guess: bool = False
    unexplained: tuple[str, ...] = ()
    """The messages that nothing accounts for."""

    def shows_another_cause(self, findings: Sequence[Finding]) -> bool:
        """Whether the text has a cause, and it is none of the errors among `findings`."""
        errors = {each.id for each in findings if each.severity is Severity.ERROR}
        return bool(errors and self.findings) and errors.isdisjoint(f.id for f in self.findings)

    def put_first(self, own: Sequence[Finding]) -> list[Finding]:
        """Where the replay has the same finding, its words stay."""
        known = {(each.rule, each.path): each for each in reversed(own)}
        first = (
            replace(known.get((f.rule, f.path), f), severity=f.severity) for f in self.findings
        )
        return [*first, *own]


def read_printed(recording: Recording, verdict: Verdict) -> Printed:
    text = recording.errors.decode(errors="replace")
    if recording.signal in _CRASHES:
        text += f"\n{signal.strsignal(recording.signal)}\n"  # as a shell would have said
    errors = [finding for finding in verdict.findings if finding.severity is Severity.ERROR]
    if not text.strip() or any(f.loader_message and f.loader_message in text for f in errors):
        return Printed()
    from symgraph.queries.explain.query import explain_with  # slow to import

    report, has_failed = explain_with(text, verdict), is_failure(recording.status)
    needs_cause = has_failed and not errors
    if needs_cause and report.conclusion is Conclusion.NOT_REPRODUCED:
        # Given no process, it simulates the imports that the text shows.
        report = explain_with(text, Verdict(Evidence(world=verdict.evidence.world, files=())))
    if report.conclusion is Conclusion.CAUSE and not has_failed:
        return Printed(tuple(replace(each, severity=Severity.WARNING) for each in report.findings))
    if report.conclusion is Conclusion.NOT_REPRODUCED and needs_cause:
        return Printed(unexplained=tuple(m.text for m in report.messages if not m.is_crash))
    if report.conclusion is Conclusion.CAUSE or needs_cause:
        return Printed(report.findings, is_guess=report.conclusion is Conclusion.GUESS)
    return Printed()
