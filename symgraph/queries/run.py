"""What did this command really load, and what went wrong?"""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import dataclass, replace

from symgraph.analysis.opening import open_store
from symgraph.analysis.replay.evidence import Ending, evidence_of
from symgraph.analysis.replay.loads import replay
from symgraph.analysis.replay.setting import world_of
from symgraph.binary.store import Store
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Severity, Unchecked
from symgraph.model.options import Options
from symgraph.model.run import ProcessSummary, RunReport, is_failure
from symgraph.model.text import count
from symgraph.queries.printed import Printed, read_printed
from symgraph.queries.program_verdict import ProgramVerdict
from symgraph.queries.reports import Verdict
from symgraph.runtime.trace.calls import Result
from symgraph.runtime.trace.processes import RealProcess, processes_of
from symgraph.runtime.trace.recording import Recording

MOST_PROCESSES = 100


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
    distinct = sorted({_behaviour(each): each for each in processes}.values(), key=_interest)
    with open_store(options) as store:
        judged, unchecked = _judge_all(distinct, ending, options, store)
        main = judged[0] if judged else None
        printed = read_printed(recording, main.verdict) if main else Printed()
        if main and printed.shows_another_cause(main.findings):
            judged[0] = _judge(main.real, replace(ending, has_failed=False), options, store)
    findings = printed.put_first([finding for each in judged for finding in each.findings])
    unchecked.update(_left_out(command[0], recording, processes))
    unchecked.update(
        Unchecked(command[0], f"no traced load accounts for: {m}") for m in printed.unexplained
    )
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
        is_guess=printed.is_guess,
        last_not_found=last_call.name if last_call and is_unfound else None,
    )
    return report, main.verdict if main else None


def _judge_all(
    processes: Sequence[RealProcess], ending: Ending, options: Options, store: Store
) -> tuple[list[Judged], set[Unchecked]]:
    """The one with the worst finding comes first."""
    judged, reasons = [], dict.fromkeys(processes[MOST_PROCESSES:], "there are too many processes")
    for real in processes[:MOST_PROCESSES]:
        try:
            judged.append(_judge(real, ending, options, store))
        except SymgraphError as error:
            reasons[real] = str(error)
    judged.sort(
        key=lambda each: min((f.severity.rank for f in each.findings), default=len(Severity))
    )
    return judged, {
        Unchecked(real.name, f"was not replayed: {why}") for real, why in reasons.items()
    }


def _judge(real: RealProcess, ending: Ending, options: Options, store: Store) -> Judged:
    if real.trace.has_own_loader:
        raise SymgraphError("it was started through a loader by name. Try `--sysroot` with a scan")
    if real.program is None:
        raise SymgraphError("its program cannot be found any more")
    with _in_folder(real):
        world = world_of(real, real.program, options, store)
        replayed = replay(world, real.trace)
        verdict = ProgramVerdict(evidence_of(world, real.trace, replayed, ending))
        findings = tuple(f if ending.has_failed else _as_survived(f) for f in verdict.findings)
    if world.runtime:
        world.runtime.save()
    return Judged(real, verdict, findings, tuple(replayed.disagreements))


def _as_survived(finding: Finding) -> Finding:
    """Code that is mixed up is only a risk if the command worked."""
    is_risk = finding.rule == "duplicate-provider" and finding.severity is Severity.ERROR
    return replace(finding, severity=Severity.WARNING) if is_risk else finding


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
        if real.trace.file_pid in recording.cut:
            yield Unchecked(real.name, "its trace was cut short at the size limit")
        if real.trace.has_namespaces:
            yield Unchecked(real.name, "what it loads with dlmopen or LD_AUDIT is not replayed")


def _summary(real: RealProcess) -> ProcessSummary:
    trace = real.trace
    calls = (call for call in (trace.start, *trace.calls) if call.result is Result.LOADED)
    loaded = tuple(path for call in calls for path in call.mapped)
    return ProcessSummary(trace.pid, real.name, loaded)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _in_folder(real: RealProcess) -> AbstractContextManager[object]:
    """The loader takes relative paths from the working folder, and so does the simulated one."""
    return chdir(real.folder) if os.access(real.folder, os.X_OK) else nullcontext()
