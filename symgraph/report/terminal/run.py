"""What `run` says before its findings."""

from collections.abc import Iterator

from rich.text import Text

from symgraph.commands.run.result import RunReport
from symgraph.model.text import count
from symgraph.report.terminal.report import answer_lines, first_few, plain, wrapped

_MOST_LINES = 3


@answer_lines.register
def _run_lines(report: RunReport, width: int, verbose: bool) -> Iterator[Text]:
    ending = (
        f"was killed by {report.signal}" if report.signal else f"ended with status {report.status}"
    )
    traced = count(len(report.processes), "process", "processes")
    if report.untraced:
        yield plain(f"symgraph: the command {ending}.", "bold")
        yield from wrapped(
            f"It was not traced, because {report.untraced}. "
            "So only its error messages and its ending were checked.",
            width,
        )
    else:
        yield plain(f"symgraph: the command {ending}. Traced: {traced}.", "bold")
    for name, reason in report._unseen:
        yield from wrapped(f"{name} {reason}.", width)
    if report.interrupted_load:
        yield from wrapped(f"It ended while it loaded {report.interrupted_load}.", width)
    if report.is_guess:
        yield from wrapped("Nothing shows why. These findings could be the cause.", width)
    elif report.has_failed and not report.errors:
        if report.last_not_found:
            yield from wrapped(
                f"The last library that it asked for, {report.last_not_found}, was not found. "
                "That may be the cause, but working programs also try names that are not there.",
                width,
            )
        elif not (report.warnings or report.untraced):
            yield from wrapped("No load in the trace explains that.", width)
    if report.disagreements:
        yield plain("The simulation differs from the trace here, and the trace counts:", "yellow")
        yield from first_few(map(plain, report.disagreements), _MOST_LINES, verbose, "  ")
    for process in report.processes if verbose else ():
        yield Text()
        yield plain(f"{process.program} (process {process.pid}) loaded:")
        yield from (plain(f"  {path}") for path in process.loaded)
