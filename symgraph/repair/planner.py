"""Makes one plan for all the findings of an environment."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from symgraph.model import action
from symgraph.model.action import Action, ActionKind
from symgraph.model.finding import Finding, Severity
from symgraph.model.plan import INTERRUPTED, Plan
from symgraph.repair.indexes.release import FetchError
from symgraph.repair.search import FindingSearch, Tools
from symgraph.repair.state import State, needs_host
from symgraph.repair.steps import actions_for, undo_for


def make_plan(start: State, targets: Sequence[Finding], tools: Tools) -> Plan:
    """Each finding is searched for on top of the changes for those before it."""
    state, ways, is_interrupted = start, list[list[Action]](), False
    traffic = tools.sources.catalog.traffic
    try:
        for target in targets:
            for finding in state.worth_fixing(target):
                if _left_of([finding], state):
                    state = FindingSearch(tools, state, finding).run() or state
        for finding in filter(needs_host, _left_of(targets, state)):
            ways += _without_the_host(finding, state, tools)
        _check_the_way_back(state, tools)
    except KeyboardInterrupt:
        is_interrupted = True
        traffic.note(INTERRUPTED)

    simulated = [*state.edit.variables, *actions_for(state.edit.changes, tools.commands)]
    left = _left_of(targets, state)
    for_host = _for_host(left, tools)
    reported = [f for f in start.report.findings if f.severity is not Severity.NOTE or f in targets]
    remaining = {f.id for f in reported if state.remains_of(f)}
    return Plan(
        actions=tuple(replace(step, option=0) for step in (*simulated, *for_host)),
        proven=not for_host and bool(simulated or not left),
        resolves=tuple(finding.id for finding in reported if finding.id not in remaining),
        remaining=tuple(finding.id for finding in reported if finding.id in remaining),
        alternatives=tuple(replace(step, option=n) for n, way in enumerate(ways) for step in way),
        undo=tuple(undo_for(state.edit.changes, tools.commands)),
        trials=tuple(dict.fromkeys(tools.prover.trials)),
        problems=tuple(traffic.problems),
        interrupted=is_interrupted,
        fetched_bytes=traffic.received,
    )


def _check_the_way_back(state: State, tools: Tools) -> None:
    sources = tools.sources
    for old in (old for old, _ in state.edit.changes if old and not sources.is_offline):
        with suppress(FetchError):
            if sources.same_release(old):
                continue
        sources.catalog.traffic.note(
            f"No index has a build of {old} for this machine, so an undo may not bring it back"
        )


def _left_of(targets: Sequence[Finding], state: State) -> list[Finding]:
    return state.findings_with([left for target in targets for left in state.remains_of(target)])


def _for_host(findings: Sequence[Finding], tools: Tools) -> list[Action]:
    """All that the host lacks, in one command."""
    steps = [step for finding in findings for step in finding.actions]
    wanted = (step for step in steps if step.kind is ActionKind.HOST_INSTALL and step.option == 0)
    libraries = dict.fromkeys(name for step in wanted for name in step.libraries)
    done = [tools.commands.complete(action.host_install(*libraries))] if libraries else []
    return [step for step in done if step.command]


def _without_the_host(finding: Finding, state: State, tools: Tools) -> Iterator[list[Action]]:
    """These are only offered: a headless build has no windows, and the user may need them."""
    search = FindingSearch(tools, state, finding)
    for way in (search.with_conda_packages, search.with_headless_build):
        if found := search.in_turn(way):
            yield actions_for(found.edit.changes[len(state.edit.changes) :], tools.commands)
