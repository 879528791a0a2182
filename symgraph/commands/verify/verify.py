"""Does everything here really import? Scans, makes the imports, and explains each failure."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from symgraph.binary.store import cores
from symgraph.binary.worker import Pool
from symgraph.commands.run.trace.recording import Recording, Unattended
from symgraph.commands.run.trace.unattended import RECORD, RunJob
from symgraph.commands.scan.scan import scan_report, surveyed
from symgraph.commands.shared.real_steps import (
    FINISHED,
    Steps,
    command_for,
    in_words,
    is_only_loading,
)
from symgraph.commands.verify.choose import imports_to_make
from symgraph.commands.verify.judge import judged
from symgraph.commands.verify.scratch import scratch_variables
from symgraph.environment.environment import Environment
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Unchecked
from symgraph.model.options import Options
from symgraph.model.report import ScanReport
from symgraph.simulate.steps import Step

_MOST_AT_ONCE = 8
"""A framework's import takes about a gigabyte of memory."""


def verify(path: str | None, steps: Sequence[str], seconds: float, options: Options) -> ScanReport:
    """With `steps`, only one process is started, which takes them in order."""
    if scripts := [step.name for step in map(Step.parse, steps) if step.script]:
        raise SymgraphError(f"{scripts[0]}: is a script. Use `symgraph run -- python SCRIPT`")
    with surveyed([path] if path else [], options) as evidence:
        scan, environment = Diagnosis(evidence), evidence.environment
        python = _python_to_run(environment, evidence.world.loader.describe())
        wanted = [tuple(steps)] if is_only_loading(steps) else imports_to_make(scan)
        with temporary_folder() as scratch:
            shell = _with_python_first(python, environment.activation.variables)
            variables = scratch_variables(shell, scratch, (s for each in wanted for s in each))
            jobs = []
            for number, each in enumerate(wanted):
                (folder := scratch / str(number)).mkdir()
                how = Unattended(variables=variables, folder=str(folder), seconds=seconds)
                jobs.append(RunJob(command_for(python, each), how))
            recordings, not_started = _record_all(dict(zip(wanted, jobs, strict=True)), options)
            findings, unchecked = judged(recordings, scan, python, options, variables["HOME"])
        failed = sum(bool(recording.status) for recording in recordings.values())
        return replace(
            scan_report(evidence, scan),
            findings=findings,
            unchecked=tuple(sorted({*unchecked, *not_started})),
            _real_imports=(len(recordings) - failed, len(wanted)),
        )


def _python_to_run(environment: Environment, host: Mapping[str, str]) -> str:
    python, where = environment.python, environment.filesystem.image or environment.roots[0]
    is_linux = host["loader"] in ("glibc", "musl")
    if environment.filesystem.image or not is_linux:
        raise SymgraphError(f"{where}: is not for this machine. Run `verify` where it is used")
    if python is None or python.executable is None:
        raise SymgraphError(f"{where}: has no Python to import with. Name one with --prefix")
    return python.executable


def _with_python_first(python: str, variables: Mapping[str, str]) -> dict[str, str]:
    folders = (os.path.dirname(python), variables.get("PATH") or os.defpath)
    return {**variables, "PATH": os.pathsep.join(folders)}


def _record_all(
    jobs: Mapping[Steps, RunJob], options: Options
) -> tuple[dict[Steps, Recording], list[Unchecked]]:
    progress = options.progress or (lambda *_: None)
    progress("Importing for real", 0, len(jobs))
    steps_of = {job.how.folder: steps for steps, job in jobs.items()}
    answers: dict[Steps, Recording | str | None] = {}
    with closing(Pool[RunJob, Recording | str](RECORD)) as pool:
        at_once = min(cores(), _MOST_AT_ONCE) if options.jobs is None else max(options.jobs, 1)
        for job, answer in pool.run(list(jobs.values()), min(at_once, len(jobs))):
            answers[steps_of[job.how.folder]] = answer
            progress("Importing for real", len(answers), len(jobs))
    recordings, not_started = {}, []
    for steps, job in jobs.items():
        if isinstance(answer := answers[steps], Recording):
            recordings[steps] = _with_early_exit(answer, job)
        else:
            reason = f"{in_words(steps)} could not be tried: {answer or 'its watcher was killed'}"
            not_started.append(Unchecked(job.command[0], reason))
    return recordings, not_started


def _with_early_exit(recording: Recording, job: RunJob) -> Recording:
    """Status 0 is no pass if the import itself ended the process, as compiled code can."""
    if recording.status or os.path.exists(os.path.join(job.how.folder, FINISHED)):
        return recording
    said = b"\nImportError: the import ends the process, with status 0\n"
    return replace(recording, status=1, errors=recording.errors + said)
