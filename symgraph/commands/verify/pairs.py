"""Tries pairs of imports for real, where the scan has seen them share code."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from symgraph.commands.run.ending import ending_of, logged_by
from symgraph.commands.run.trace.recording import Recording
from symgraph.commands.shared.real_steps import Steps, in_words, is_only_loading
from symgraph.commands.verify.real_imports import RealImports
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.fault import Fault
from symgraph.faults.duplicate_provider import CodeInterposed, confirmed
from symgraph.faults.failed_for_real import failed_in_one_order
from symgraph.model.finding import Finding, Severity, Unchecked
from symgraph.simulate.sequence import follow
from symgraph.simulate.steps import Step

MOST_PAIRS = 12
_ABOUT_ORDER = ("duplicate-provider", "shadowed-library")


Packages = frozenset[str]


def packages_of(steps: Steps) -> Packages:
    return frozenset(step if "/" in step else step.partition(".")[0] for step in steps)


class PairTrials:
    def __init__(
        self, scan: Diagnosis, imports: RealImports, alone: Mapping[Steps, Recording]
    ) -> None:
        """`alone` has the imports that were made so far."""
        self._scan = scan
        self._imports = imports
        self.recordings = dict(alone)
        self.unchecked: list[Unchecked] = []

    def findings(self) -> dict[Packages, list[Finding]]:
        """The errors of the pairs that fail, though each of the two works alone."""
        pairs = [pair for pair in self._suspects() if not self._fails_alone(pair)]
        for pair in pairs[MOST_PAIRS:]:
            reason = f"{in_words(pair)} shares code, and was not tried: there are too many pairs"
            self.unchecked.append(Unchecked(self._imports.python, reason))
        self._take([order for pair in pairs[:MOST_PAIRS] for order in (pair, pair[::-1])])
        failing = [
            next(order for order in (pair, pair[::-1]) if self._fails(order))
            for pair in pairs[:MOST_PAIRS]
            if self._fails(pair) or self._fails(pair[::-1])
        ]
        self._take([(step,) for order in failing for step in order])
        failing = [order for order in failing if not self._fails_alone(order)]
        return {packages_of(order): list(self._why(order)) for order in failing}

    def _suspects(self) -> list[Steps]:
        """Those with a warning first. Each pair is given in one order."""
        problems = (p for p in self._scan.problems if p.severity is Severity.WARNING)
        singles = (single for problem in problems for single in problem.singles)
        warned = (each.steps for each in singles if each.lead.rule in _ABOUT_ORDER)
        evidence = self._scan.evidence
        affected = (run.steps for each in evidence.interpositions for run in each.other_orders)
        others = (tuple(map(str, steps)) for steps in (*affected, *evidence.suspect_orders))
        pairs: dict[Packages, Steps] = {}
        for steps in (*warned, *others):
            if len(steps) == len(packages_of(steps)) == 2 and is_only_loading(steps):
                pairs.setdefault(packages_of(steps), steps)
        return list(pairs.values())

    def _take(self, wanted: list[Steps]) -> None:
        self.recordings |= self._imports.take(
            [*{s: None for s in wanted if s not in self.recordings}]
        )

    def _fails(self, steps: Steps) -> bool:
        return steps in self.recordings and bool(self.recordings[steps].status)

    def _fails_alone(self, steps: Steps) -> bool:
        return any(self._fails((step,)) for step in steps)

    def _why(self, order: Steps) -> Iterator[Finding]:
        recording, world = self.recordings[order], self._scan.evidence.world
        logged = logged_by(recording)
        ending = ending_of(recording, logged)
        is_crash = ending.verb != "fails"
        failure = logged.failure(is_crash)
        failure = failure._replace(
            stack=next(iter(recording.stacks.values()), failure.stack),
            packages=failure.packages | packages_of(order[-1:]),
        )
        _, evidence = follow(world, [*map(Step.parse, order)], failure)
        evidence = replace(evidence, is_sequence=False)
        works = order[::-1] in self.recordings and not self._fails(order[::-1])
        line = ending.shown(world.loader.machine.variables)
        diagnosis = Diagnosis(evidence)
        for problem in diagnosis.problems:
            if problem.lead.failed and problem.severity is Severity.ERROR:
                yield problem.finding
                return
        faults = (problem.lead for problem in diagnosis.problems)
        blamed = (f for f in faults if isinstance(f, CodeInterposed) and f.pairs[0].proof)
        fault, context = next(blamed, None), diagnosis.context
        found: list[Fault] = [fault] if fault else []
        if fault and is_crash:
            found = [confirmed(fault, context, order[-1] if works else None)]
        else:  # an exception can have any reason, so a conflict stays a suspect
            found.insert(0, failed_in_one_order(order, works, ending.verb, line, context))
        yield from Diagnosis(evidence, faults=found).findings
