"""An audit: a survey of one archive's files, cut down to what is that archive's own doing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import PurePath

from symgraph.analysis.audit import floors, policy
from symgraph.analysis.audit.dependencies import Usage
from symgraph.analysis.audit.facts import Audit
from symgraph.analysis.audit.leaks import leaks
from symgraph.analysis.audit.stage import Stage
from symgraph.analysis.evidence import Evidence, Fault, Reach
from symgraph.analysis.survey import Progress, survey
from symgraph.analysis.world import World
from symgraph.environment.archives.platforms import Platform, System
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import (
    ExecutableStackRefused,
    FileRefused,
    LibraryNotFound,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package
from symgraph.model.text import listed

_PUBLIC_FOLDERS = ("lib", "Library/bin")


def audit_archive(stage: Stage, progress: Progress | None = None) -> Evidence:
    evidence = survey(stage.world, [stage.root], progress, only=_among(stage.members))
    # A link of its own may lead to another package's file.
    evidence.files = [file for file in evidence.files if file.path in stage.members]
    _Auditor(stage, evidence).conduct()
    return evidence


def audit_installed(world: World, package: Package) -> Evidence:
    """The rules that need no archive. What fails to load in an environment is a scan's to say."""
    environment = world.environment
    paths = environment.ownership.installed[package].files
    files = [f for f in environment.all_natives if environment.owner(f) == package]
    evidence = Evidence(world=world, files=files)
    surveyed = survey(world, environment.roots[:1], only=_among(paths))
    platform = Platform("", System.GLIBC, world.loader.machine.target.machine)
    is_wheel = package.manager != "conda"
    usage = Usage(environment, package, files, lambda n: policy.host_has(n, platform, is_wheel))
    evidence.audit = Audit(
        package=package,
        undeclared=list(usage.undeclared()),
        unused=list(usage.unused(_used_unseen(surveyed))),
        leaks=list(leaks(files)),
    )
    return evidence


def _among(paths: Collection[str]) -> Callable[[str], bool]:
    """Whether a path is one of these, or a folder that holds one."""
    folders = {str(folder) for path in paths for folder in PurePath(path).parents}
    return lambda path: path in paths or path in folders


def _used_unseen(evidence: Evidence) -> set[NativeFile]:
    """Libraries that are opened by name, or linked for symbols that they turn out to lack."""
    roots = (load.outcome.root for run in evidence.runs for load in run.result.loads)
    linked = (
        link.image
        for fault in evidence.faults
        if isinstance(fault.failure, SymbolsNotFound)
        for link in fault.links.get(fault.failure.requester, ())
    )
    return {image.file for image in (*roots, *linked) if image}


class _Auditor:
    def __init__(self, stage: Stage, evidence: Evidence) -> None:
        self._stage = stage
        self._evidence = evidence
        self._own = set(evidence.files)
        foreign = stage.world.loader.foreign
        self._foreign = {f: reason for f in evidence.files if f.binary and (reason := foreign(f))}
        self._fitting = [f for f in evidence.files if f.binary and f not in self._foreign]

    def conduct(self) -> None:
        stage, evidence = self._stage, self._evidence
        self._leave_out_the_others()
        evidence.faults = [self._weighed(f) for f in evidence.faults if not self._is_excused(f)]
        strays, outside = self._strays(), self._outside()
        vital = {
            fault.failure.name
            for fault in evidence.faults
            if isinstance(fault.failure, LibraryNotFound) and fault.reach <= Reach.ENTRY
        }
        # The platform tag's finding tells of these, and one cause is one finding.
        evidence.faults = [
            fault
            for fault in evidence.faults
            if strays.keys().isdisjoint(_files_of(fault))
            and not (isinstance(fault.failure, LibraryNotFound) and fault.failure.name in outside)
        ]
        evidence.misfits = [misfit for misfit in evidence.misfits if misfit.file not in strays]
        evidence.unchecked.update(self._assumptions())
        usage = Usage(stage.environment, stage.archive.package, self._fitting, stage.is_hosts)
        evidence.audit = Audit(
            package=stage.archive.package,
            fit=floors.fit(stage.archive, stage.platform, self._fitting, outside, strays),
            undeclared=list(usage.undeclared()),
            unused=list(usage.unused(_used_unseen(evidence))),
            leaks=list(leaks(self._fitting)),
            vital=frozenset(vital | self._found_on_host(outside)),
        )

    def _leave_out_the_others(self) -> None:
        """What is wrong with a companion or with the environment is not this archive's fault."""
        stage, evidence, own = self._stage, self._evidence, self._own

        def concerns(*files: NativeFile) -> bool:
            return not own.isdisjoint(files) and not any(map(stage.is_stand_in, files))

        evidence.unchecked = {
            each
            for each in evidence.unchecked
            if each.path in stage.members or not stage.environment.contains(each.path)
        }
        for fault in evidence.faults:
            root = fault.load.outcome.root
            if fault.is_fatal and not self._is_own(fault) and root and root.file in own:
                reason = f"is not judged in full, as what it needs fails: {fault.failure.message}"
                evidence.unchecked.add(Unchecked(root.file.path, reason))
        evidence.faults = list(filter(self._is_own, evidence.faults))
        evidence.misfits = [each for each in evidence.misfits if each.file in own]
        evidence.overlaps = [o for o in evidence.overlaps if concerns(o.winner, o.loser)]
        evidence.interpositions = [
            i for i in evidence.interpositions if concerns(i.winner, i.loser)
        ]
        evidence.runtimes = [each for each in evidence.runtimes if concerns(*each.copies)]
        evidence.clashes = [c for c in evidence.clashes if stage.archive.package in c.claims]

    def _is_own(self, fault: Fault) -> bool:
        caller = fault.load.source.file if fault.load.source else None
        is_own_call = fault.failure.requester is None and caller in self._stage.members
        return is_own_call or not self._own.isdisjoint(_files_of(fault))

    def _is_excused(self, fault: Fault) -> bool:
        """A dependency that is not here may have made the symbols global when it was imported."""
        failure = fault.failure
        if not isinstance(failure, SymbolsNotFound) or not self._stage.absent_dependencies:
            return False
        missed = [each.name for run in fault.run.history() for each in run.result.missed]
        absent = [name for name in missed if self._may_be_a_dependency(name)]
        if not absent or self._links_another_package(fault):
            return False
        reason = f"needs symbols that importing {listed(sorted(set(absent)))} may supply"
        self._evidence.unchecked.add(Unchecked(failure.requester.file.path, reason))
        return True

    def _may_be_a_dependency(self, module: str) -> bool:
        names = (name.lower().replace("-", "_") for name in self._stage.absent_dependencies)
        return "." not in module and any(module.lower() in name for name in names)

    def _links_another_package(self, fault: Fault) -> bool:
        requester, owner = fault.failure.requester, self._stage.environment.owner
        return any(
            link.image
            and owner(link.image.file) not in (None, self._stage.archive.package)
            and not self._stage.is_hosts(link.dependency.name)
            for link in (fault.links.get(requester, ()) if requester else ())
        )

    def _weighed(self, fault: Fault) -> Fault:
        """Raise the reach of what a packager asks about, whether or not an import gets to it."""
        is_lacking = isinstance(fault.failure, SymbolsNotFound | VersionNotFound)
        is_skew = is_lacking and self._links_another_package(fault)
        if fault.reach is not Reach.UNREACHED:
            return replace(fault, reach=Reach.ENTRY) if is_skew else fault
        # A library in a conda package's `lib` is what the package is for, though none loads it.
        member = self._stage.members.get(fault.run.steps[-1].name, "") if fault.run.steps else ""
        if self._stage.archive.is_wheel or member.rpartition("/")[0] not in _PUBLIC_FOLDERS:
            return replace(fault, reach=Reach.CONDITIONAL) if is_skew else fault
        # Some are made to take symbols from the program that links them.
        return replace(
            fault, reach=Reach.CONDITIONAL if is_lacking and not is_skew else Reach.ENTRY
        )

    def _strays(self) -> dict[NativeFile, str]:
        """Packages also carry files for other machines as data, and those are no fault."""
        extensions = {file for file in self._own if floors.is_extension(file)}
        if not self._fitting:
            meant = self._own
        elif extensions and extensions <= self._foreign.keys():
            meant = extensions
        else:
            reached = (f for f in self._evidence.faults if f.reach <= Reach.OPTIONAL)
            meant = {file for fault in reached for file in _files_of(fault)}
        return {file: reason for file, reason in self._foreign.items() if file in meant}

    def _needs(self) -> dict[str, list[NativeFile]]:
        """The libraries that are neither at hand nor promised, and who needs each."""
        stage, needers = self._stage, defaultdict(list)
        for file in self._fitting:
            assert file.binary
            for name in dict.fromkeys(each.name for each in file.binary.dependencies):
                if not stage.is_hosts(name) and not stage.is_at_hand(name):
                    needers[name].append(file)
        return needers

    def _outside(self) -> dict[str, list[NativeFile]]:
        stage = self._stage
        if not stage.platform.is_linux or not stage.archive.is_wheel:
            return {}
        needs = self._needs().items()
        return {
            n: files for n, files in needs if stage.promises_nothing or not stage.may_be_supplied(n)
        }

    def _found_on_host(self, outside: dict[str, list[NativeFile]]) -> set[str]:
        """Those that an import or a program needs, and that this host happens to have."""
        return {
            link.dependency.name
            for run in self._evidence.runs
            if not run.steps or (len(run.steps) == 1 and run.steps[0].is_module)
            for load in run.result.loads
            if load.certain and not load.swallowed
            for links in load.outcome.links.values()
            for link in links
            if link.image and link.dependency.name in outside
        }

    def _assumptions(self) -> Iterator[Unchecked]:
        stage = self._stage
        awaited: dict[NativeFile, list[str]] = defaultdict(list)
        for name, files in self._needs().items() if stage.absent_dependencies else ():
            # On Linux the tag lists the system's libraries. Elsewhere only the loader knows.
            if (stage.platform.is_linux or name in stage.assumed) and stage.may_be_supplied(name):
                for file in files:
                    awaited[file].append(name)
        for file, names in awaited.items():
            what, whom = listed(names, len(names)), listed(stage.absent_dependencies)
            reason = f"needs {what}, which a declared dependency may supply: {whom}"
            yield Unchecked(file.path, reason)
        is_on_paper = stage.environment.filesystem.sysroot == stage.empty_host
        if self._fitting and stage.platform.is_linux and is_on_paper:
            reason = "holds the system's own libraries, which are checked by symbol version only"
            yield Unchecked("/usr/lib", reason)


def _files_of(fault: Fault) -> Iterator[NativeFile]:
    """The files that a fault may be laid to."""
    failure = fault.failure
    if failure.requester:
        yield failure.requester.file
    if isinstance(failure, LibraryNotFound):
        yield from filter(None, (attempt.passed_over for attempt in failure.attempts))
    elif isinstance(failure, FileRefused | ExecutableStackRefused):
        yield failure.file
