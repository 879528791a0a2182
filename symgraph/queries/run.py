"""What did this command really load, and what went wrong?"""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import dataclass, replace

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.opening import open_store
from symgraph.analysis.replay.evidence import Ending, evidence_of
from symgraph.analysis.replay.loads import replay
from symgraph.analysis.replay.setting import world_of
from symgraph.binary.store import Store
from symgraph.model.errors import SymgraphError
from symgraph.model.explanation import Conclusion, ExplainReport
from symgraph.model.finding import Finding, Severity, Unchecked
from symgraph.model.options import Options
from symgraph.model.run import ProcessSummary, RunReport, is_failure
from symgraph.model.text import count
from symgraph.queries.program_verdict import ProgramVerdict
from symgraph.queries.reports import Verdict
from symgraph.runtime.trace.calls import Result
from symgraph.runtime.trace.processes import RealProcess, processes_of
from symgraph.runtime.trace.recording import Recording

MOST_PROCESSES = 100
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)


@dataclass(frozen=True, eq=False)
class Judged:
    real: RealProcess
    verdict: Verdict
    findings: tuple[Finding, ...]
    disagreements: tuple[str, ...]


def judge_run(
    command: Sequence[str], recording: Recording, options: Options
) -> tuple[RunReport, Verdict | None]:
    """The report, and the verdict on the process that matters most."""
    processes = list(processes_of(recording))
    if not processes:
        raise SymgraphError(
            f"{command[0]}: nothing was traced, as no process ran under glibc's loader. "
            "`symgraph scan` and `symgraph explain` work without a trace"
        )
    ending = Ending(is_failure(recording.status), recording.errors.decode(errors="replace"))
    unchecked = set(_left_out(command[0], recording, processes))
    distinct = sorted({_behaviour(each): each for each in processes}.values(), key=_interest)
    judged = []
    with open_store(options) as store:
        for place, real in enumerate(distinct):
            try:
                if place >= MOST_PROCESSES:
                    raise SymgraphError(f"only {MOST_PROCESSES} different processes are")
                with _in_folder(real):
                    judged.append(_judge(real, ending, options, store))
            except SymgraphError as error:
                name = real.program or real.trace.start.name
                unchecked.add(Unchecked(name, f"was not replayed: {error}"))
        judged.sort(key=lambda each: min((f.severity.rank for f in each.findings), default=9))
        main = judged[0] if judged else None
        printed = _explained(recording, main, ending.has_failed) if main else None
        if main and printed and _is_acquitted(main, printed):
            with _in_folder(main.real):
                judged[0] = _judge(main.real, replace(ending, has_failed=False), options, store)
    findings = [finding for each in judged for finding in each.findings]
    findings = _with_printed(findings, printed.findings if printed else (), ending)
    if printed and printed.messages and printed.conclusion is Conclusion.NOT_REPRODUCED:
        said = [message.text for message in printed.messages if not message.is_crash]
        unchecked |= {
            Unchecked(command[0], f"no traced load accounts for: {each}") for each in said
        }
    fields = [each.verdict.report_fields() for each in judged]
    last = (main.real if main else distinct[0]).trace
    last_call = last.calls[-1] if last.calls and ending.has_failed else None
    is_unfound = last_call and last_call.result is Result.FAILED and not last_call.mapped
    report = RunReport(
        binaries=len({file.path for each in judged for file in each.verdict.evidence.files}),
        findings=_merged(findings),
        unchecked=tuple(sorted(unchecked.union(*(each["unchecked"] for each in fields)))),
        prefix=fields[0]["prefix"] if fields else None,
        variables=fields[0]["variables"] if fields else {},
        command=tuple(command),
        status=recording.status,
        signal=_signal_name(recording.signal) if recording.signal else None,
        processes=tuple(map(_summary, processes)),
        disagreements=tuple({text: None for each in judged for text in each.disagreements}),
        interrupted_load=last.initialising if ending.has_failed else None,
        is_guess=bool(printed and printed.conclusion is Conclusion.GUESS),
        last_not_found=last_call.name if last_call and is_unfound else None,
    )
    return report, main.verdict if main else None


def _judge(real: RealProcess, ending: Ending, options: Options, store: Store) -> Judged:
    if real.trace.has_own_loader:
        raise SymgraphError("it was started through a loader by name. Try `--sysroot` with a scan")
    if real.program is None:
        raise SymgraphError("its program cannot be found any more")
    world = world_of(real, real.program, options, store)
    replayed = replay(world, real.trace)
    verdict = ProgramVerdict(evidence_of(world, real.trace, replayed, ending))
    findings = verdict.findings if ending.has_failed else tuple(map(_as_survived, verdict.findings))
    if world.runtime:
        world.runtime.save()
    return Judged(real, verdict, findings, tuple(replayed.disagreements))


def _as_survived(finding: Finding) -> Finding:
    """Code that is mixed up is only a risk if the command worked."""
    is_risk = finding.rule == "duplicate-provider" and finding.severity is Severity.ERROR
    return replace(finding, severity=Severity.WARNING) if is_risk else finding


def _explained(recording: Recording, main: Judged, has_failed: bool) -> ExplainReport | None:
    """Some faults never come to the loader, such as a module built for another Python."""
    text = recording.errors.decode(errors="replace")
    if recording.signal in _CRASHES:
        text += f"\n{signal.strsignal(recording.signal)}\n"  # as a shell would have said
    errors = [finding for finding in main.findings if finding.severity is Severity.ERROR]
    if not text.strip() or any(f.loader_message and f.loader_message in text for f in errors):
        return None
    from symgraph.queries.explain.query import explain_with  # slow to import

    report, world = explain_with(text, main.verdict), main.verdict.evidence.world
    if has_failed and report.conclusion is Conclusion.NOT_REPRODUCED and not errors:
        # Given no process, it simulates the imports that the text shows.
        report = explain_with(text, Verdict(Evidence(world=world, files=())))
    is_wanted = report.conclusion is Conclusion.CAUSE or (has_failed and not errors)
    return report if is_wanted else None


def _is_acquitted(main: Judged, printed: ExplainReport) -> bool:
    """Whether the command failed for another reason than its last load, which it then survived."""
    errors = {each.id for each in main.findings if each.severity is Severity.ERROR}
    return bool(errors) and errors.isdisjoint(each.id for each in printed.findings)


def _with_printed(
    own: Sequence[Finding], printed: Sequence[Finding], ending: Ending
) -> list[Finding]:
    """A finding that the command printed goes first. It is an error only if the command failed."""
    by_subject = {(each.rule, each.path): each for each in reversed(own)}
    shown = []
    for finding in printed:
        severity = finding.severity if ending.has_failed else Severity.WARNING
        shown.append(
            replace(by_subject.get((finding.rule, finding.path), finding), severity=severity)
        )
    return [*shown, *own]


def _merged(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    first: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda each: each.severity.rank):
        first.setdefault(finding.id, finding)
    return tuple(first.values())


def _behaviour(real: RealProcess) -> tuple[object, ...]:
    trace = real.trace
    return real.program, repr((trace.start, trace.calls)), trace.last_error


def _interest(real: RealProcess) -> tuple[bool, int]:
    """Those that end in a failure go first, then those that load the most."""
    calls = (real.trace.start, *real.trace.calls)
    is_fine = calls[-1].result is Result.LOADED or not calls[-1].mapped
    return is_fine, -sum(len(call.mapped) for call in calls)


def _left_out(
    command: str, recording: Recording, processes: Sequence[RealProcess]
) -> Iterator[Unchecked]:
    if recording.dropped:
        traces = count(recording.dropped, "trace")
        yield Unchecked(command, f"{traces} of its processes did not fit in the size limit")
    if recording.has_survivors:
        yield Unchecked(command, "left processes running, and what they load later is not known")
    for real in processes:
        name = real.program or real.trace.start.name
        if real.trace.file_pid in recording.cut:
            yield Unchecked(name, "its trace was cut short at the size limit")
        if real.trace.has_namespaces:
            yield Unchecked(name, "what it loads with dlmopen or LD_AUDIT is not replayed")


def _summary(real: RealProcess) -> ProcessSummary:
    trace = real.trace
    calls = (call for call in (trace.start, *trace.calls) if call.result is Result.LOADED)
    loaded = tuple(path for call in calls for path in call.mapped)
    return ProcessSummary(trace.pid, real.program or trace.start.name, loaded)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _in_folder(real: RealProcess) -> AbstractContextManager[object]:
    """The loader takes relative paths from the working folder, and so does the simulated one."""
    return chdir(real.folder) if os.access(real.folder, os.X_OK) else nullcontext()
