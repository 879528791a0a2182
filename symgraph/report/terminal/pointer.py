"""The last line of a scan or an explanation: `fix` may be able to do more than its advice."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from symgraph.commands.explain.result import ExplainReport
from symgraph.commands.fix.result import needs_fixing
from symgraph.model.finding import Finding
from symgraph.model.report import STANDARD_INPUT, Report, ScanReport
from symgraph.model.text import printable


def pointer_to_fix(report: Report) -> Iterator[Text]:
    is_explained = isinstance(report, ExplainReport)
    if not report.prefix or not (is_explained or isinstance(report, ScanReport)):
        return
    if any(map(_could_help, report.findings)):
        name = "-" if report.image == STANDARD_INPUT else report.image
        image = ["--sysroot", name] if name else []
        command = shlex.join(["symgraph", "fix", *image, report.prefix, *report._fix_options])
        advice = f"run `{command}`"
        if is_explained and "--log" not in report._fix_options:
            advice = f"save the log as error.log and run `{command} --log error.log`"
        yield Text(printable(f"To search for a fix and test it, {advice}."), "dim")


def _could_help(finding: Finding) -> bool:
    """It changes packages, and never the host's or R's. The advice on a variable is whole."""
    if finding.package is None or finding.package.manager == "R" or not needs_fixing(finding):
        return False
    return finding.cause is None or finding.cause.kind not in ("host-library", "variable")
