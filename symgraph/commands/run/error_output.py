"""What a command wrote to standard error, read as `explain` reads a log.

The loader never sees some faults, such as a module that is built for another Python.
"""

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from symgraph.commands.explain.result import Conclusion, ExplainReport
from symgraph.commands.run.result import is_failure
from symgraph.commands.run.trace.recording import CRASHES, Recording
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.finding import Finding, Severity
from symgraph.model.options import Options
from symgraph.simulate.evidence import Evidence

_INCONCLUSIVE = (Conclusion.NOT_REPRODUCED, Conclusion.NO_ENVIRONMENT)


@dataclass(frozen=True)
class ErrorOutput:
    findings: tuple[Finding, ...] = ()
    """The findings that explain the text, the likeliest first."""
    is_guess: bool = False
    unexplained: tuple[str, ...] = ()
    """The messages that nothing accounts for."""
    report: ExplainReport | None = None

    def shows_another_cause(self, findings: Sequence[Finding]) -> bool:
        """Whether the text has a cause, and it is none of the errors among `findings`."""
        errors = {each.id for each in findings if each.severity is Severity.ERROR}
        return bool(errors and self.findings) and errors.isdisjoint(f.id for f in self.findings)

    def put_first(self, own: Sequence[Finding]) -> list[Finding]:
        """Put these findings before `own`. If both have a finding, the words of `own` are used."""
        known = {(each.rule, each.path): each for each in reversed(own)}
        first = (
            replace(known.get((f.rule, f.path), f), severity=f.severity) for f in self.findings
        )
        return [*first, *own]


def read_error_output(
    recording: Recording, diagnosis: Diagnosis | None, scan: Diagnosis | None, options: Options
) -> ErrorOutput:
    """`diagnosis` is of the most relevant process, or None if no process was traced."""
    if recording.time_limit:
        return ErrorOutput()
    text = recording.errors.decode(errors="replace")
    if recording.signal and recording.signal in [signal.Signals[name] for name in CRASHES]:
        text += f"\n{signal.strsignal(recording.signal)}\n"  # as a shell would have said
    errors = [f for f in diagnosis.findings if f.severity is Severity.ERROR] if diagnosis else []
    if not text.strip() or any(f.loader_message and f.loader_message in text for f in errors):
        return ErrorOutput()
    has_failed = is_failure(recording.status)
    needs_cause = has_failed and not errors
    is_partly_traced = bool(recording.unseen) or not diagnosis
    guess = None
    for report in _explanations(text, diagnosis, scan, options, needs_cause, is_partly_traced):
        if report.conclusion is Conclusion.GUESS and needs_cause:
            guess = guess or report  # a wider search may find the cause
        elif report.conclusion not in _INCONCLUSIVE:
            is_cause = report.conclusion is Conclusion.CAUSE
            return _concluded(report if is_cause else guess or report, has_failed, needs_cause)
    if guess:
        return _concluded(guess, has_failed, needs_cause)
    if not (needs_cause or is_partly_traced):
        return ErrorOutput()
    return ErrorOutput(unexplained=tuple(m.text for m in report.messages if not m.is_crash))


def _explanations(
    text: str,
    diagnosis: Diagnosis | None,
    scan: Diagnosis | None,
    options: Options,
    needs_cause: bool,
    is_partly_traced: bool,
) -> Iterator[ExplainReport]:
    """Yield at least one explanation, each from a wider search than the last."""
    from symgraph.commands.explain.explain import explain, explain_with  # slow to import

    if diagnosis:
        yield explain_with(text, diagnosis)
        if needs_cause:  # given no process, it simulates the imports that the text shows
            empty = Evidence(world=diagnosis.evidence.world, files=())
            yield explain_with(text, scan or Diagnosis(empty))
    if is_partly_traced:
        yield explain_with(text, scan) if scan and not diagnosis else explain(text, options)


def _concluded(report: ExplainReport, has_failed: bool, needs_cause: bool) -> ErrorOutput:
    if report.conclusion is not Conclusion.CAUSE and not needs_cause:
        return ErrorOutput()
    findings = report.findings
    if not has_failed:
        findings = tuple(replace(each, severity=Severity.WARNING) for each in findings)
    return ErrorOutput(findings, is_guess=report.conclusion is Conclusion.GUESS, report=report)
