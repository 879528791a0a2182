"""What is wrong here?"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.opening import open_world
from symgraph.analysis.survey import survey
from symgraph.environment.environment import as_root
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.overlay import Changes
from symgraph.environment.prefix import prefix_holding
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.report import Library, Resolution, ScanReport
from symgraph.model.text import dotted
from symgraph.queries.graph_builder import build_graph
from symgraph.queries.reports import Verdict
from symgraph.queries.sysroot import as_meant


def scan(paths: Sequence[str], options: Options) -> ScanReport:
    """Paths in different environments are each judged in their own."""
    disk = FileSystem(options.sysroot)
    paths = [as_meant(path, options) for path in paths]
    homes = {path: options.prefix or prefix_holding(as_root(path, disk), disk) for path in paths}
    prefixes = list(dict.fromkeys(filter(None, homes.values())))
    if len(prefixes) > 1:
        groups = ([p for p in paths if (homes[p] or prefixes[0]) == home] for home in prefixes)
        return _merged([scan(group, options) for group in groups])
    with surveyed(paths, options) as evidence:
        return scan_report(evidence)


def _merged(reports: list[ScanReport]) -> ScanReport:
    def draw(_: object) -> object:
        import networkx  # slow, and most reports are never asked for their graph

        return networkx.compose_all(report.graph for report in reports)

    findings = (finding for report in reports for finding in report.findings)
    return ScanReport(
        binaries=sum(report.binaries for report in reports),
        findings=tuple(sorted(findings, key=lambda finding: finding.severity.rank)),
        unchecked=tuple(sorted({each for report in reports for each in report.unchecked})),
        variables={name: text for report in reports for name, text in report.variables.items()},
        variable_files={n: file for r in reports for n, file in r.variable_files.items()},
        host=dict(sorted(set.intersection(*(set(report.host.items()) for report in reports)))),
        packages=tuple(sorted({package for report in reports for package in report.packages})),
        libraries=tuple({each.path: each for r in reports for each in r.libraries}.values()),
        _draw=draw,
    )


def require_path(path: str) -> None:
    try:
        os.lstat(path)
    except FileNotFoundError:
        raise SymgraphError(f"{path}: no such file or folder") from None
    except OSError as error:
        raise SymgraphError(f"{path}: {error.strerror}") from None


@contextmanager
def surveyed(
    paths: Sequence[str], options: Options, changes: Changes | None = None
) -> Iterator[Evidence]:
    """The evidence of a scan of `paths`, or of the whole environment if there are none."""
    for path in paths:
        require_path(path)
    with open_world(paths, options, changes=changes) as world:
        environment = world.environment
        roots = [environment.root_for(path) for path in paths] or environment.roots[:1]
        if not roots:
            raise SymgraphError("no environment is active: name one, as in `symgraph scan PATH`")
        evidence = survey(world, roots, options.progress)
        if not evidence.files and not (environment.python and environment.prefix in roots):
            hints = [f"\n{each.path} {each.reason}" for each in sorted(evidence.unchecked)[:3]]
            where = ", ".join(paths or roots)
            raise SymgraphError(f"{where}: no libraries or programs there{''.join(hints)}")
        yield evidence


def scan_report(evidence: Evidence) -> ScanReport:
    environment, loader = evidence.environment, evidence.world.loader
    host = {**loader.describe(), "machine": loader.machine.target.machine}
    if environment.python:
        host["python"] = dotted(environment.python.version)
    libraries = [
        Library(
            path=file.path,
            soname=image.binary.soname,
            package=environment.owner(file),
            dependencies=tuple(
                Resolution(
                    link.dependency.name, link.image.file.path if link.image else None, link.via
                )
                for link in links
            ),
        )
        for file, (image, links, _) in evidence.first_loads.items()
        if os.path.isabs(file.path)  # an empty program has no file
    ]
    verdict = Verdict(evidence)
    return ScanReport(
        **verdict.report_fields(),
        _draw=partial(build_graph, verdict),
        host=host,
        packages=tuple(sorted(environment.ownership.installed)),
        libraries=tuple(sorted(libraries, key=lambda library: library.path)),
    )
