"""Simulated processes, as a user would name them."""

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.world import Run


def process_name(run: Run) -> str:
    """ "`import torch, ph_cpu`", "`import torch`, then loading libx.so", "starting bin/curl"."""
    modules = [step.name for step in run.steps if step.is_module]
    modules = [m for m in modules if not any(other.startswith(f"{m}.") for other in modules)]
    imports = f"`import {', '.join(modules)}`"
    if not modules:
        return run.action
    return imports if run.steps[-1].is_module else f"{imports}, then {run.action}"


def all_runs(evidence: Evidence) -> list[Run]:
    """Every simulated process: the plain ones first, then the orders of imports that do harm."""
    harmful = [each.run for each in evidence.faults] + [i.run for i in evidence.interpositions]
    return list(dict.fromkeys([*evidence.runs, *harmful]))
