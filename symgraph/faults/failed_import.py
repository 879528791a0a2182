"""An import raises an exception, and no failed load accounts for it."""

import os
from collections.abc import Iterator

from symgraph.faults import never_built
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual
from symgraph.simulate.evidence import Reach


class ImportRaises(Cause, frozen=True):
    kind = "import-error"


class ImportFails(Fault, frozen=True):
    rule = "missing-library"
    order = 4

    def describe(self, words: Words) -> Wording:
        run = self.run
        assert run
        may_mean_script = any(
            step.is_module and step.name.endswith(".py") for step in run.steps[-1:]
        )
        return Wording(
            [
                f"{run.action} fails",
                f"{str(run.result.any_error).rstrip('.')}.",
                *(
                    [f"There is no file {run.name} in this folder either."]
                    if may_mean_script
                    else []
                ),
            ],
            "check the name and the environment, or install the package that is missing",
        )


def find(context: Context) -> Iterator[Fault]:
    evidence, environment = context.evidence, context.environment
    if not evidence.is_sequence:
        return
    explained = {each.run for each in evidence.wrong_abi if each.reach <= Reach.ENTRY}
    explained |= {f.run for f in evidence.failed_loads if f.effective_reach <= Reach.ENTRY}
    explained |= {r for r in evidence.runs for m in r.result.missed_libraries if not m.swallowed}
    explained.update(run for fault in never_built.find(context) for run in fault.runs)
    for run in evidence.runs:
        if run.steps and run.result.any_error and run not in explained:
            yield ImportFails(
                subject=environment.prefix or environment.root_for(os.curdir),
                reach=Reach.NAMED,
                cause=ImportRaises(actions=(manual("check-import"),)),
                identity=(run.steps[-1].name,),
                run=run,
            )
