"""What is the smallest change that repairs this?"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from symgraph.commands.fix.result import INTERRUPTED, FixReport, Plan, needs_fixing
from symgraph.commands.fix.search.outcomes import outcomes_of
from symgraph.commands.fix.search.proposals import mixes_releases
from symgraph.commands.fix.search.state import Edit, EnvironmentState, Examination
from symgraph.commands.load.load import followed
from symgraph.commands.scan.scan import surveyed
from symgraph.commands.shared.gate import Gate
from symgraph.commands.shared.sysroot import as_meant
from symgraph.environment.archives.platforms import Platform, System
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.overlay import Changes
from symgraph.environment.prefix import activated_prefix, prefix_holding, prefix_on_path
from symgraph.environment.projects import current_project_environment, project_environment
from symgraph.environment.records import canonical
from symgraph.faults.diagnosis import Diagnosis
from symgraph.installers.commands import Commands
from symgraph.installers.installer import names
from symgraph.model.action import ActionKind
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Severity, singles
from symgraph.model.options import Options
from symgraph.model.report import Report
from symgraph.model.secrets import HIDDEN
from symgraph.model.text import version_key
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.opening import open_store

if TYPE_CHECKING:
    from symgraph.commands.fix.search.search import Tools

MAX_FETCHED_BYTES = 3 << 30
_OTHERS_LEFT = "No fix was sought for the faults that --load or --log does not show"
_SYSTEMS = {"dyld": System.MACOS, "Windows": System.WINDOWS, "musl": System.MUSL}


@dataclass(frozen=True, kw_only=True)
class FixRequest:
    path: str | None = None
    steps: Sequence[str] = ()
    log: str | None = None
    is_offline: bool = False
    all_warnings: bool = False
    will_apply: bool = False
    gate: Gate


class Repair:
    """One environment, from its scan to the scan after the plan has run."""

    def __init__(self, request: FixRequest, options: Options, resources: ExitStack) -> None:
        """What is fetched stays until `resources` is closed."""
        self._request = request
        self._resources = resources
        self._is_narrowed = request.log is not None or bool(request.steps)
        self._paths = [as_meant(request.path, options)] if request.path else []
        self._options = options
        self._processes = [tuple(request.steps)] if request.steps else []
        self._from_log: Sequence[Finding] = ()
        self._loaded: list[Finding] = []
        """The findings of the processes, in the last examination."""
        if request.log is not None:
            self._read_log(request.log)
        scan = self._examine(None, self._options.variables)
        self._start = self._end = EnvironmentState(
            Edit(), scan.report, scan.environment, scan.outcomes
        )
        self._platform = scan.platform
        self._unknown: set[str] = set()
        self._unsimulated = _not_in(self._start, self._from_log)
        """What only the log shows. No simulation can prove a fix of it."""
        self._shown = [*self._from_log, *(self._loaded if request.steps else ())]

    @cached_property
    def commands(self) -> Commands:
        """The package manager runs in the user's shell, though --clean-env hides it from a scan."""
        named = [*map(os.path.abspath, filter(None, (self._request.path, self._options.prefix)))]
        return Commands(self._start.environment, {**os.environ, **self._options.variables}, named)

    def plan(self) -> FixReport:
        start, report = self._start, self._start.report
        targets = self._targets(start)
        unfixed = tuple(f.id for f in report.findings if f.severity is not Severity.NOTE)
        plan = Plan(proven=not targets and not report.errors, remaining=unfixed)
        try:
            if targets:
                from symgraph.commands.fix.search.planner import make_plan

                plan, self._end = make_plan(start, targets, self._tools, self._request.will_apply)
                self._unknown = self._tools.sources.unknown
        except KeyboardInterrupt:  # before the search began
            problems = tuple(dict.fromkeys((*plan.problems, INTERRUPTED)))
            plan = replace(plan, problems=problems, interrupted=True)
        left = (f for f in report.findings if f.id in plan.remaining and f not in targets)
        if self._is_narrowed and any(map(needs_fixing, left)):
            plan = replace(plan, problems=(*plan.problems, _OTHERS_LEFT))
        return self._report(report, self._with_unsimulated(plan))

    def apply(self, plan: Plan, say: Callable[[str], None]) -> tuple[FixReport, str]:
        """The environment as it is afterwards, and what went wrong."""
        from symgraph.commands.fix.applying.transaction import Transaction

        start = self._start
        fixed = [finding for finding in start.report.findings if finding.id in plan.resolves]
        result = Transaction(self._end, fixed, self._tools, say).run()
        now, saved = result.now, result.saved
        if saved and self._end.edit.variables:  # which are still as they were in the user's shell
            now = start.after(Edit(), self._examine(None, self._options.variables))
        wrong = [left for finding in fixed for left in now.remains_of(finding)]
        wrong += filter(needs_fixing, now.worse_than(start))
        report = replace(
            self._report(now.report, plan),
            applied=saved is not None,
            unexpected=tuple(finding.id for finding in now.findings_with(wrong)) if saved else (),
            imports=tuple(result.imports),
            saved=str(saved.folder) if saved else None,
            _saved_bytes=saved.size if saved else 0,
        )
        return report, result.failure

    @cached_property
    def _tools(self) -> "Tools":
        # These are slow to import, and a working environment needs none of them.
        from symgraph.commands.fix.search.search import Tools
        from symgraph.commands.fix.search.trials import Prover
        from symgraph.commands.fix.solving.sources import ReleaseSources
        from symgraph.indexes.catalog import open_catalog

        options, commands, keep = self._options, self.commands, self._resources.enter_context
        catalog = keep(open_catalog(options, MAX_FETCHED_BYTES))
        is_offline = self._request.is_offline
        sources = ReleaseSources(commands, self._platform, catalog, is_offline, options.glibc)
        prover = Prover(self._examine, commands, sources, options.variables)
        return Tools(commands, sources, prover, keep(open_store(options)))

    def _read_log(self, log: str) -> None:
        from symgraph.commands.explain.explain import explain

        options = self._options
        if self._paths and not options.prefix and os.path.isdir(self._paths[0]):
            options = replace(options, prefix=self._paths[0])
        explained = explain(log, options)
        if explained.prefix is None and not self._paths:
            raise SymgraphError("the log leads to no environment: name one, as in `fix PATH`")
        shown = {name: value for name, value in explained.variables.items() if value != HIDDEN}
        variables = {**options.variables, **shown}
        prefix = self._options.prefix if self._paths else explained.prefix
        self._options = replace(options, prefix=prefix, variables=variables)
        self._from_log = explained.findings
        steps = (explained.replayed, *(finding.steps for finding in explained.findings))
        self._processes += filter(None, dict.fromkeys(steps))

    def _examine(self, changes: Changes | None, variables: Mapping[str, str]) -> Examination:
        options = replace(self._options, variables=variables)
        with surveyed(self._paths, options, changes) as evidence:
            report = Report(**Diagnosis(evidence).report_fields())
            environment, platform = evidence.environment, _platform(evidence)
        self._loaded, simulations = [], [evidence]
        for steps in self._processes:
            with followed(steps, replace(options, prefix=environment.prefix), changes) as (_, seen):
                self._loaded += Diagnosis(seen).findings
                simulations.append(seen)
        # A process reaches what a scan may only note, so the worse of the two stands.
        by_id: dict[str, Finding] = {}
        for finding in sorted([*report.findings, *self._loaded], key=lambda f: f.severity.rank):
            by_id.setdefault(finding.id, finding)
        report = replace(report, findings=tuple(by_id.values()))
        return Examination(report, environment, outcomes_of(simulations), platform)

    def _targets(self, start: EnvironmentState) -> list[Finding]:
        request = self._request
        if self._is_narrowed:
            shown = [f for f in self._shown if f.severity is not Severity.NOTE]
            return start.findings_with(start.alike(s for f in shown for s in singles(f)))
        return [
            finding
            for finding in request.gate.apply(start.report).findings
            if needs_fixing(finding)
            or mixes_releases(finding, start.environment)
            or (request.all_warnings and finding.severity is Severity.WARNING)
        ]

    def _with_unsimulated(self, plan: Plan) -> Plan:
        if self._request.log is not None and not self._from_log:
            problem = "No cause of the log's error was found. `symgraph explain` says what it saw"
            return replace(plan, proven=False, problems=(*plan.problems, problem))
        if not self._unsimulated:
            return plan
        return replace(
            plan,
            proven=plan.proven and bool(plan.actions),
            remaining=(*plan.remaining, *(finding.id for finding in self._unsimulated)),
            problems=(*plan.problems, "What only the log shows cannot be simulated"),
        )

    def _with_safe_advice(self, finding: Finding) -> Finding:
        """A scan cannot know that its command would fetch a stranger's package of that name."""
        installs = [step for step in finding.actions if step.kind is ActionKind.INSTALL]
        if self._unknown.isdisjoint(map(canonical, names(installs))):
            return finding
        return replace(finding, fix=None, actions=())

    def _report(self, report: Report, plan: Plan) -> FixReport:
        logged = {finding.id: finding for finding in self._from_log}
        findings = [*(logged.get(f.id, f) for f in report.findings), *self._unsimulated]
        findings = [*map(self._with_safe_advice, findings)]
        return FixReport(
            binaries=report.binaries,
            findings=tuple(sorted(findings, key=lambda finding: finding.severity.rank)),
            unchecked=report.unchecked,
            prefix=report.prefix,
            variables=report.variables,
            plan=plan,
            _line=self.commands.line,
        )


def environment_named(path: str | None, options: Options) -> str:
    """As a scan would take it, but without one: half a fix may have left it unreadable."""
    disk = FileSystem()
    if named := options.prefix or path:
        real = os.path.realpath(named)
        return project_environment(real, os.environ) or prefix_holding(real, disk) or real
    active = current_project_environment() or activated_prefix() or prefix_on_path(disk)
    return os.path.realpath(active or os.curdir)


def _not_in(state: EnvironmentState, findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if not state.alike(singles(finding))]


def _platform(evidence: Evidence) -> Platform:
    host = evidence.world.loader.describe()
    system = _SYSTEMS.get(host["loader"], System.GLIBC)
    return Platform("", system, host["machine"], version_key(host.get("version", "")) or None)
