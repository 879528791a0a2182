"""From a log to its cause."""

from collections.abc import Sequence
from dataclasses import replace

from symgraph.model.explanation import Conclusion, ExplainReport, LogMessage, Status
from symgraph.model.finding import Finding, Severity
from symgraph.model.options import Options
from symgraph.model.text import count, listed
from symgraph.queries.explain.inquiry import Inquiry
from symgraph.queries.explain.ldd import Alarms
from symgraph.queries.explain.log import cleaned
from symgraph.queries.explain.matching import Matcher
from symgraph.queries.explain.messages import Role, recognise, role_of
from symgraph.queries.explain.setting import installed, setting_for
from symgraph.queries.explain.suspects import (
    distinct,
    suspects_of_crash,
    suspects_of_exception,
)
from symgraph.queries.explain.trail import Trail, trail_of
from symgraph.queries.reports import files_of
from symgraph.queries.scan import surveyed


def explain(log: str, options: Options) -> ExplainReport:
    log = cleaned(log)
    messages, trail = recognise(log), trail_of(log)
    setting = setting_for(messages, trail, options)
    if setting is None:
        return _without_environment(messages)
    with surveyed(setting.paths, setting.options) as evidence:
        inquiry = Inquiry(evidence, messages, trail)
        messages, causes = _traced(messages, inquiry, trail)
        guesses = _guesses(messages, inquiry, trail, log) if not _is_settled(messages) else []
        findings = distinct([*causes, *_behind(causes, inquiry), *guesses])
        conclusion, answer = _conclude(messages, findings, inquiry, trail)
        return ExplainReport(
            binaries=len(evidence.files),
            findings=tuple(findings),
            unchecked=tuple(
                sorted(
                    {u for v in (inquiry.scan, inquiry.replay) if v for u in v.evidence.unchecked}
                )
            ),
            prefix=evidence.environment.prefix,
            variables=evidence.world.variables_used(),
            conclusion=conclusion,
            answer=answer,
            messages=tuple(messages),
            replayed=tuple(map(str, inquiry.steps)),
            assumptions=setting.assumptions,
        )


def _without_environment(messages: Sequence[LogMessage]) -> ExplainReport:
    answer = "The log leads to no environment on this machine. Name one with `--prefix DIR`"
    if messages:
        answer += " to find the cause."
    else:
        answer = f"The log has no loader's message and no sign of a crash. {answer} to check it."
    return ExplainReport(
        binaries=0,
        findings=(),
        conclusion=Conclusion.NO_ENVIRONMENT,
        answer=answer,
        messages=tuple(messages),
    )


def _traced(
    messages: Sequence[LogMessage], inquiry: Inquiry, trail: Trail
) -> tuple[list[LogMessage], list[Finding]]:
    """The messages with their status, and their causes."""
    causes, alarms = Matcher(inquiry, trail), Alarms(inquiry)
    named = dict.fromkeys(m.file for m in messages if m.file) or trail.paths[:1]
    subjects = list(filter(None, map(inquiry.locate, named)))
    traced: list[LogMessage] = []
    findings: list[Finding] = []
    # The last error is the one that ended the process.
    for message in reversed(messages):
        role = role_of(message)
        verdict = alarms.judged(message, subjects) if role is Role.LDD else message
        is_open = role is not Role.CRASH and (message.symbol or verdict is message)
        if is_open and (found := causes.of(message)):
            ids = tuple(finding.id for finding in found)
            verdict = replace(message, status=Status.CONFIRMED, findings=ids)
            findings += (_as_met(finding, role) for finding in found)
        if role is not Role.HINT or verdict.status is Status.CONFIRMED:
            traced.append(verdict)
    return traced[::-1], sorted(findings, key=lambda finding: finding.severity.rank)


def _as_met(finding: Finding, role: Role) -> Finding:
    """Severity follows reach, and the log shows that this fault was reached."""
    least = Severity.ERROR if role in (Role.FAILURE, Role.HINT) else Severity.WARNING
    return replace(finding, severity=min(finding.severity, least, key=lambda s: s.rank))


def _behind(causes: Sequence[Finding], inquiry: Inquiry) -> list[Finding]:
    """A file in a fault may be the wrong one because another package overwrote it."""
    paths = {path for cause in causes for path in files_of(cause)}
    clobbered = (each for each in inquiry.scan.findings if each.rule == "clobbered-file")
    return [finding for finding in clobbered if paths & files_of(finding)]


def _is_settled(messages: Sequence[LogMessage]) -> bool:
    """Whether the log holds nothing that calls for a guess."""
    roles = {role_of(m) for m in messages if m.status is Status.CONFIRMED}
    has_crash = any(message.is_crash for message in messages)
    if roles & {Role.FAILURE, Role.HINT}:
        return True
    return bool(messages) and not has_crash


def _guesses(
    messages: Sequence[LogMessage], inquiry: Inquiry, trail: Trail, log: str
) -> list[Finding]:
    if messages:
        return suspects_of_crash(inquiry, trail)
    return suspects_of_exception(inquiry, trail, log)


def _conclude(
    messages: Sequence[LogMessage], findings: Sequence[Finding], inquiry: Inquiry, trail: Trail
) -> tuple[Conclusion, str]:
    has_crash = any(message.is_crash for message in messages)
    loaders = [m for m in messages if not m.is_crash]
    statuses = {message.status for message in loaders}
    if Status.CONFIRMED in statuses and _is_settled(messages):
        causes = {id_ for message in messages for id_ in message.findings}
        return Conclusion.CAUSE, "The cause:" if len(causes) == 1 else "The causes:"
    if findings:
        lead = "The log does not say why" if has_crash else "The log has no loader's message"
        cause = "The likely cause" if has_crash else "A possible cause"
        order = ", the likeliest first" if findings[1:] else ""
        return Conclusion.GUESS, f"{lead}, so this is a guess. {cause}{order}:"
    aside = _other_errors(inquiry)
    absent = sorted(trail.packages) if not installed(trail, inquiry.world) else []
    if absent and (loaders or trail.has_installed_files):
        answer = f"The log seems to be of another environment: this one lacks {listed(absent)}."
        return Conclusion.NOT_REPRODUCED, answer + aside
    if Status.UNCONFIRMED in statuses:
        return Conclusion.NOT_REPRODUCED, (
            "This environment does not fail that way. The log may be of another one, or of a "
            "process with other variables or earlier imports: try `-e NAME=VALUE`, `--sysroot` "
            f"or `symgraph load`.{aside}"
        )
    if loaders and not has_crash:
        return Conclusion.FALSE_ALARM, f"This is not a linking problem.{aside}"
    return Conclusion.NOT_LINKING, (
        "This is not a linking problem, as far as the files show: the libraries "
        f"{'in the log ' if aside else ''}load and their symbols resolve. Look for the cause in "
        f"the code that {'crashed' if has_crash else 'failed'}.{aside}"
    )


def _other_errors(inquiry: Inquiry) -> str:
    errors = sum(finding.severity is Severity.ERROR for finding in inquiry.scan.findings)
    return f" `symgraph scan` shows {count(errors, 'unrelated error')}." if errors else ""
