"""Searches for a change with which the command works: first settings, then other releases."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice

from symgraph.commands.fix.applying.refusals import (
    is_applicable,
    require_applicable,
    require_changeable,
)
from symgraph.commands.fix.applying.undo import require_finished
from symgraph.commands.fix.by_command.failure import Failure
from symgraph.commands.fix.by_command.runs import (
    MOST_RUNS,
    MOST_RUNS_WITH_RELEASES,
    CommandRuns,
    StoppedFailingError,
)
from symgraph.commands.fix.by_command.settings import (
    instruction,
    settings_to_try,
    with_later_imports,
)
from symgraph.commands.fix.fix import User
from symgraph.commands.fix.repair import FixRequest, Repair
from symgraph.commands.fix.result import (
    CommandFixReport,
    FixReport,
    Outcome,
    Plan,
    Trial,
    TrialResult,
)
from symgraph.commands.fix.search.budget import OutOfBudgetError
from symgraph.commands.fix.search.state import Edit
from symgraph.commands.run.command_line import without_arguments
from symgraph.commands.run.trace.recording import Detail
from symgraph.environment.filesystem import is_under
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.base.action_words import change_in_words
from symgraph.installers.commands import Commands
from symgraph.model.action import Action
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.report import Report
from symgraph.model.secrets import learn_arguments
from symgraph.model.text import listed

_MOST_RELEASES = 8


def fix_by_command(
    command: Sequence[str], seconds: float, request: FixRequest, options: Options, user: User
) -> CommandFixReport | None:
    """None if the user declined."""
    learn_arguments(word for word in command if word not in without_arguments(command))
    most = MOST_RUNS_WITH_RELEASES if request.will_apply else MOST_RUNS
    user.say(
        f"Your command will be run up to {most} times, with no input and a limit of {seconds:g} s."
    )
    if request.will_apply:
        user.say(
            f"Up to {_MOST_RELEASES} changes of releases will be tried, and undone if they fail."
        )
    if not user.agrees("Go on?"):
        user.say("Nothing was run.")
        return None
    shell = {"PATH": os.environ.get("PATH", os.defpath), **options.variables}
    with closing(CommandRuns(command, shell, seconds, most)) as runs:
        return _Search(runs, request, options, user).run()


class _Search:
    def __init__(
        self, runs: CommandRuns, request: FixRequest, options: Options, user: User
    ) -> None:
        self._runs = runs
        self._request = request
        self._options = options
        self._say = user.say
        self._failure: Failure | None = None
        self._trials: list[Trial] = []
        self._notes: list[str] = []

    def run(self) -> CommandFixReport:
        runs = self._runs
        self._say("Running the command as it is.")
        recording = runs.first_failure(Detail.ALL)
        if recording is None:
            return self._report(Outcome.WORKS)
        failure = self._failure = Failure(runs.command, recording, self._options)
        if failure.is_its_own:
            places = (f"It is at {each.file}:{each.line}." for each in failure.logged.frames)
            return replace(self._report(Outcome.OWN_ERROR), _closing_line=next(places, ""))
        named, used = self._request.path or self._options.prefix, failure.report.prefix
        if named and used and not is_under(os.path.realpath(used), os.path.realpath(named)):
            self._notes.append(f"The command seems to use {used}, and not {named}")
        try:
            runs.require_failure()
            found = self._with_setting(failure)
            found = found or (self._with_release(failure) if self._request.will_apply else None)
        except StoppedFailingError:
            return self._report(Outcome.STOPPED_FAILING)
        except OutOfBudgetError as limit:
            found = None
            self._notes.append(f"The search stopped at its limit of {limit}")
        more = "" if self._request.will_apply else "With --apply, other releases are tried too."
        if recording.time_limit:
            more = f"If it only needs more time, give a longer --timeout. {more}"
        return found or replace(self._report(Outcome.NO_FIX), _closing_line=more)

    def _with_setting(self, failure: Failure) -> CommandFixReport | None:
        with temporary_folder() as scratch:
            for action, trial in settings_to_try(failure, self._runs.shell, scratch):
                self._runs.require_room()
                self._say(f"Trying: {change_in_words(action)}.")
                if not self._record(action, self._runs.failure_with([trial])):
                    if action.order and self._trials[-1].result is TrialResult.SAME_PROBLEM:
                        failure.clear(action.order[0])
                    continue
                self._runs.require_failure()
                if action.order:
                    failure.confirm(action.order[0])
                scripts = (
                    word for word in without_arguments(self._runs.command) if word.endswith(".py")
                )
                action = with_later_imports(action, failure) if action.order else action
                words = instruction(action, next(scripts, None)) if action.order else ""
                return replace(
                    self._report(Outcome.FIXED, self._unchanged(action)), _instruction=words
                )
        return None

    def _with_release(self, failure: Failure) -> CommandFixReport | None:
        path = self._request.path or self._options.prefix or failure.report.prefix
        if path is None:
            raise SymgraphError("the command leads to no environment: name one, as in `fix PATH`")
        request = replace(self._request, path=path, log=failure.log)
        with ExitStack() as resources:
            repair = Repair(request, self._options, resources)
            require_finished(repair.start.environment.prefix or path)
            require_changeable(repair.commands)
            for plan in islice(_plans(repair, failure), _MOST_RELEASES):
                self._runs.require_room()
                self._runs.require_failure()
                require_applicable(plan.actions, repair.commands)
                changed = [step for step in plan.actions if step.package]
                _require_installers(changed, self._runs.shell)
                what = listed([*map(change_in_words, changed)], 5)
                self._say(f"Trying: {what}.")
                runs_before = self._runs.count
                applied = repair.apply(plan, self._say, self._runs)
                if applied.applied:
                    self._record(changed[0], None)
                    return self._report(Outcome.FIXED, applied)
                if self._runs.count > runs_before:
                    self._record(changed[0], applied._failure)
                else:
                    self._notes.append(f"It was not possible to {what}: {applied._failure}")
                repair.tools.prover.discard(repair.end.edit)
            self._notes += repair.tools.sources.notes
        return None

    def _record(self, action: Action, failure: str | None) -> bool:
        """Note a trial, and tell whether it worked."""
        assert self._failure
        result = TrialResult.WORKS
        if failure:
            is_same = failure.endswith(self._runs.in_one_line(self._failure.recording))
            result = TrialResult.SAME_PROBLEM if is_same else TrialResult.OTHER_PROBLEM
        finding = next((each.id for each in self._failure.report.findings), "")
        detail = failure if result is TrialResult.OTHER_PROBLEM else None
        self._trials.append(Trial(finding, action, result, False, detail))
        return not failure

    def _unchanged(self, *actions: Action) -> FixReport:
        """The report on the failed run, with a plan of these actions."""
        seen = self._failure.report if self._failure else Report(binaries=0, findings=())
        world = self._failure.world if self._failure else None
        commands = Commands(world.environment, self._runs.shell) if world else None
        return FixReport(
            binaries=seen.binaries,
            findings=seen.findings,
            unchecked=seen.unchecked,
            prefix=seen.prefix,
            variables=seen.variables,
            plan=Plan(actions=tuple(map(commands.complete, actions)) if commands else actions),
            _line=commands.line if commands else lambda _: None,
        )

    def _report(self, outcome: Outcome, state: FixReport | None = None) -> CommandFixReport:
        state = state or self._unchanged()
        plan = replace(
            state.plan,
            proven=outcome in (Outcome.WORKS, Outcome.FIXED),
            trials=tuple(self._trials),
            problems=(*state.plan.problems, *self._notes),
        )
        return CommandFixReport(
            **vars(replace(state, plan=plan)),
            command=without_arguments(self._runs.command),
            outcome=outcome,
            failure=self._runs.in_one_line(self._failure.recording) if self._failure else None,
            runs=self._runs.count,
        )


def _plans(repair: Repair, failure: Failure) -> Iterator[Plan]:
    """The plan that a simulation proves, then other releases. `repair.end` is each one's result."""
    from symgraph.commands.fix.by_command.releases import states_to_try  # slow to import
    from symgraph.commands.fix.search.planner import plan_for

    simulated = repair.plan().plan
    if simulated.interrupted:
        raise KeyboardInterrupt
    tried: set[Edit] = {repair.end.edit}
    if any(step.package and is_applicable(step) for step in simulated.actions):
        yield plan_for(repair.start, repair.end, (), repair.tools)
    for state in states_to_try(failure, repair.start, repair.tools):
        if state.edit not in tried:
            tried.add(state.edit)
            repair.end = state
            yield plan_for(repair.start, state, (), repair.tools)


def _require_installers(actions: Sequence[Action], shell: Mapping[str, str]) -> None:
    """Or every release would seem to have been tried."""
    for program in (action.command[0] for action in actions if action.command):
        if not shutil.which(program, path=shell["PATH"]):
            raise SymgraphError(f"{program}: is not on PATH, so no other release can be tried")
