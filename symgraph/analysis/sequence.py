"""One process, taking the steps that the user names."""

from collections.abc import Sequence
from dataclasses import replace

from symgraph.analysis import search_paths
from symgraph.analysis.evidence import Evidence, Reach
from symgraph.analysis.faults import Investigator
from symgraph.analysis.imports import Imports
from symgraph.analysis.interposition import interpositions, is_harmful
from symgraph.analysis.misfits import missed_misfits
from symgraph.analysis.runtimes import duplicate_runtimes
from symgraph.analysis.steps import Step
from symgraph.analysis.world import Run, World


def follow(world: World, steps: Sequence[Step]) -> tuple[Run, Evidence]:
    """Take each step, going on after one that fails."""
    run = world.start
    for step in steps:
        run = run.then(step)

    evidence = Evidence(world=world, is_sequence=True)
    investigator = Investigator(evidence, Imports(world).importers)
    for stage in run.history():
        faults = investigator.examine(stage, Reach.NAMED, substitute=False)
        evidence.faults += faults
        evidence.misfits += missed_misfits(stage)
    tried = [
        i.file for stage in run.history() for load in stage.result.loads for i in load.outcome.links
    ]
    evidence.files = list(dict.fromkeys(tried))
    evidence.interpositions = interpositions(run, Reach.NAMED)
    evidence.runtimes = duplicate_runtimes(run, Reach.NAMED)
    evidence.stale_paths = [p for p in search_paths.stale_paths(evidence) if p.relied_on_for]
    if len(steps) > 1 and (evidence.interpositions or any(f.shadow for f in evidence.faults)):
        _try_in_reverse(evidence, steps)
    return run, evidence


def _try_in_reverse(evidence: Evidence, steps: Sequence[Step]) -> None:
    """Say so where the same steps in the opposite order do no harm."""
    run = evidence.world.start
    for step in reversed(steps):
        run = run.then(step)
    if any(stage.result.error for stage in run.history()):
        return
    evidence.faults = [replace(f, working_run=f.working_run or run) for f in evidence.faults]
    mixed = {
        frozenset((i.winner, i.loser)) for i in interpositions(run, Reach.NAMED) if is_harmful(i)
    }
    evidence.interpositions = [
        found
        if frozenset((found.winner, found.loser)) in mixed
        else replace(found, working_run=run)
        for found in evidence.interpositions
    ]
