"""The terminal's lines for an audit: one entry for each archive."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from rich.text import Text

from symgraph.model.audit import ArchiveFinding, ArchiveResult, ArchiveUnchecked, AuditReport
from symgraph.model.finding import Severity
from symgraph.model.text import count
from symgraph.report.terminal import answer_lines, plain, wrapped

_INDENT = " " * 9
_MARKS = {Severity.ERROR: ("fails", "bold red"), Severity.WARNING: ("warns", "bold yellow")}


@answer_lines.register
def _audit_lines(report: AuditReport, width: int, verbose: bool) -> Iterator[Text]:
    for archive in report.archives:
        marks = (
            _MARKS[finding.severity]
            for finding in (*report.errors, *report.warnings)
            if isinstance(finding, ArchiveFinding) and finding.archive == archive.path
        )
        word, style = ("refused", "bold red") if archive.refused else next(marks, ("ok", "green"))
        yield Text.assemble((word.ljust(len(_INDENT)), style), plain(archive.path))
        for line in wrapped(archive.refused or _facts(archive, report), width, _INDENT):
            line.stylize("dim")
            yield line


def _facts(archive: ArchiveResult, report: AuditReport) -> str:
    # An absolute path is the host's, which is never there to check.
    unsure = {
        each.path
        for each in report.unchecked
        if isinstance(each, ArchiveUnchecked)
        and each.archive == archive.path
        and not PureWindowsPath(each.path).root
    }
    floor = ", ".join(f"{family} {version}" for family, version in archive.floor.items())
    facts = [
        count(archive.binaries, "binary", "binaries"),
        f"needs {floor}" if floor else None,
        f"fits {archive.best_tag}" if archive.best_tag else None,
        f"{count(len(unsure), 'file')} not checked in full" if unsure else None,
    ]
    return "; ".join(filter(None, facts))
