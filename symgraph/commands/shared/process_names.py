"""Simulated processes, as a user would name them."""

from symgraph.simulate.evidence import Evidence
from symgraph.simulate.world import Run


def process_name(run: Run) -> str:
    """ "`import torch, ph_cpu`", "`import torch`, then loading libx.so", "starting bin/curl"."""
    modules = [step.name for step in run.steps if step.is_module]
    modules = [m for m in modules if not any(other.startswith(f"{m}.") for other in modules)]
    imports = f"`import {', '.join(modules)}`"
    if not modules:
        return run.action
    return imports if run.steps[-1].is_module else f"{imports}, then {run.action}"


def all_runs(evidence: Evidence) -> list[Run]:
    """Every simulated process, including harmful import orders, the simplest first."""

    def complexity(run: Run) -> tuple[bool, int, int, int]:
        is_import = bool(run.steps) and run.steps[-1].is_module
        is_start = run is evidence.world.start
        return not (is_import or is_start), len(run.steps), len(run.process.links), len(run.action)

    harmful = [each.run for each in evidence.failed_loads] + [
        i.run for i in evidence.interpositions
    ]
    return sorted(dict.fromkeys([*evidence.runs, *harmful]), key=complexity)
