"""From a log to its cause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.imports import Imports
from symgraph.analysis.survey import survey
from symgraph.environment.filesystem import is_under
from symgraph.model.explanation import Conclusion, ExplainReport, LogMessage, Status
from symgraph.model.finding import Finding, Severity, Unchecked
from symgraph.model.options import Options
from symgraph.queries.explain.clues import clues
from symgraph.queries.explain.conclusion import without_cause
from symgraph.queries.explain.inquiry import Inquiry
from symgraph.queries.explain.ldd import Alarms
from symgraph.queries.explain.log import cleaned
from symgraph.queries.explain.messages import MOST_PER_FORM, Role, has_too_many, recognise, role_of
from symgraph.queries.explain.mismatch import suspects_of_version_check
from symgraph.queries.explain.setting import setting_for
from symgraph.queries.explain.suspects import (
    distinct,
    is_ordinary_exception,
    suspects_of_crash,
    suspects_of_error,
)
from symgraph.queries.explain.tracing import Tracer
from symgraph.queries.explain.trail import Trail, trail_of
from symgraph.queries.reports import Verdict, files_of
from symgraph.queries.scan import ScanTarget, opened_for_scan
from symgraph.report.wording import explanation as words

_NOT_FATAL = (Role.COMPLAINT, Role.LDD)
_IN_OTHER_WORDS = (Role.UNLOADED, Role.NOT_FOUND, Role.NO_EXTENSION, Role.API)


def explain(log: str, options: Options) -> ExplainReport:
    """Find the log's environment, scan it, and explain the log with that."""
    log = cleaned(log)
    report = _explain_cleaned(log, options)
    if not has_too_many(log):
        return report
    reason = f"has more than {MOST_PER_FORM:,} messages of one wording, and the rest were not read"
    return replace(
        report,
        unchecked=(*report.unchecked, Unchecked("the log", reason)),
        assumptions=(*report.assumptions, f"The log {reason}."),
    )


def _explain_cleaned(log: str, options: Options) -> ExplainReport:
    messages, trail = recognise(log), trail_of(log)
    setting = setting_for(messages, trail, options)
    if setting is None:
        return ExplainReport(
            binaries=0,
            findings=(),
            conclusion=Conclusion.NO_ENVIRONMENT,
            answer=words.with_clues(words.no_environment(bool(messages)), clues(messages, trail)),
            messages=tuple(messages),
        )
    with opened_for_scan(setting.paths, setting.options) as target:
        for evidence in _widening(target, trail):
            report = _explained(messages, Inquiry(Verdict(evidence), messages, trail))
            is_open = any(each.status is Status.UNCONFIRMED for each in report.messages)
            if report.conclusion is Conclusion.CAUSE and not is_open:
                break
    return replace(report, assumptions=setting.assumptions)


def _widening(target: ScanTarget, trail: Trail) -> Iterator[Evidence]:
    """A scan of the log's own packages, which is mostly enough, and then of everything."""
    world = target.world
    places = [place for name, place in Imports(world).locations.items() if name in trail.packages]

    def is_of_the_log(path: str) -> bool:
        return any(is_under(path, place) for place in places)

    if places and world.environment.prefix in target.roots:
        yield survey(world, target.roots, target.progress, only=is_of_the_log)
    yield target.survey()


def explain_with(log: str, verdict: Verdict) -> ExplainReport:
    """Explain a log with the findings of a scan, or of the very process that wrote it."""
    log = cleaned(log)
    messages = recognise(log)
    return _explained(messages, Inquiry(verdict, messages, trail_of(log)))


def _explained(messages: Sequence[LogMessage], inquiry: Inquiry) -> ExplainReport:
    messages, causes = _traced(messages, inquiry)
    is_settled = _is_settled(messages, inquiry.trail)
    guesses = [] if is_settled else _guesses(messages, inquiry)
    findings = distinct([*causes, *_behind(causes, inquiry), *guesses])
    if causes and (later := _later_exception(messages, inquiry.trail)):
        conclusion, answer = Conclusion.GUESS, words.earlier_failure(later)
    elif causes and (is_settled or not (guesses or any(m.is_crash for m in messages))):
        conclusion, answer = Conclusion.CAUSE, words.causes(len(distinct(causes)))
    elif findings:
        conclusion, answer = Conclusion.GUESS, words.guess(len(findings))
    else:
        conclusion, answer = without_cause(messages, inquiry)
        answer = words.with_clues(answer, clues(messages, inquiry.trail))
    evidence = inquiry.scan.evidence
    return ExplainReport(
        binaries=len(inquiry.files),
        findings=tuple(findings),
        unchecked=tuple(sorted(inquiry.unchecked)),
        prefix=evidence.environment.prefix,
        variables=evidence.world.variables_used(),
        conclusion=conclusion,
        answer=answer,
        messages=tuple(messages),
        replayed=tuple(map(str, inquiry.steps)),
    )


def _traced(
    messages: Sequence[LogMessage], inquiry: Inquiry
) -> tuple[list[LogMessage], list[Finding]]:
    """The messages with their status, and their causes."""
    tracer, alarms = Tracer(inquiry), Alarms(inquiry)
    named = dict.fromkeys(m.file for m in messages if m.file) or inquiry.trail.paths[:1]
    subjects = list(filter(None, map(inquiry.locate, named)))
    traced: list[LogMessage] = []
    findings: list[tuple[int, Finding]] = []
    for message in sorted(messages, key=lambda m: (role_of(m) in _IN_OTHER_WORDS, -m._start)):
        role = role_of(message)
        verdict = alarms.judged(message, subjects) if role is Role.LDD else message
        if (message.symbol or verdict is message) and (found := tracer.causes(message)):
            ids = tuple(lead.finding.id for lead in found)
            verdict = replace(message, status=Status.CONFIRMED, findings=ids)
            # Severity follows reach, and the log shows that this fault was reached.
            least = Severity.WARNING if role in _NOT_FATAL else Severity.ERROR
            for lead in found:
                finding = lead.finding if role is Role.LDD else lead.verdict.as_logged(lead.finding)
                findings.append((message._start, _at_least(least, finding)))
        if role is not Role.HINT or verdict.status is Status.CONFIRMED:
            traced.append(verdict)
    # The last error is the one that ended the process.
    findings.sort(key=lambda each: (each[1].severity.rank, -each[0]))
    return sorted(traced, key=lambda each: each._start), [finding for _, finding in findings]


def _at_least(least: Severity, finding: Finding) -> Finding:
    return replace(finding, severity=min(finding.severity, least, key=lambda s: s.rank))


def _behind(causes: Sequence[Finding], inquiry: Inquiry) -> list[Finding]:
    """A file in a fault may be the wrong one because another package overwrote it."""
    paths = {path for cause in causes for path in files_of(cause)}
    clobbered = (each for each in inquiry.scan.findings if each.rule == "clobbered-file")
    return [finding for finding in clobbered if paths & files_of(finding)]


def _is_settled(messages: Sequence[LogMessage], trail: Trail) -> bool:
    """Whether the log holds nothing that calls for a guess."""
    roles = {role_of(message) for message in messages}
    confirmed = {role_of(m) for m in messages if m.status is Status.CONFIRMED}
    only_complains = bool(roles) and roles.issubset(_NOT_FATAL) and not trail.raised
    return bool(confirmed.difference(_NOT_FATAL)) or only_complains or Role.UNRELATED in roles


def _later_exception(messages: Sequence[LogMessage], trail: Trail) -> str | None:
    """Programs warn of optional libraries, go on, and then fail for a reason of their own."""
    raised = trail.raised
    if raised and is_ordinary_exception(trail) and all(m._start < raised.start for m in messages):
        return raised.kind
    return None


def _guesses(messages: Sequence[LogMessage], inquiry: Inquiry) -> list[Finding]:
    """A note among them is shown as a warning, since something did go wrong."""
    errors = [message for message in messages if not message.is_crash]
    has_crash = len(errors) < len(messages)
    leads = suspects_of_error(inquiry, errors) if errors or not has_crash else []
    for message in errors[-1:]:
        leads = leads or suspects_of_version_check(message, inquiry)
    leads += suspects_of_crash(inquiry) if has_crash else []
    return [_at_least(Severity.WARNING, lead.finding) for lead in leads]
