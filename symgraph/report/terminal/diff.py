"""What `diff` says before the new findings."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from symgraph.commands.diff.result import DiffReport, ResolutionChange, SymbolChange, ValueChange
from symgraph.model.finding import Severity
from symgraph.model.package import Package
from symgraph.model.text import count, listed
from symgraph.report.terminal.places import place
from symgraph.report.terminal.report import answer_lines, first_few, folded, plain, wrapped

_MOST_CHANGES = 12
_MOST_SYMBOLS = 5


@answer_lines.register
def _diff_lines(report: DiffReport, width: int, verbose: bool) -> Iterator[Text]:
    def few(lines: Sequence[Text]) -> list[Text]:
        return list(first_few(lines, _MOST_CHANGES, verbose, "  "))

    def symbols(changes: Sequence[SymbolChange], prefix: str | None) -> list[Text]:
        return [line for each in changes for line in _symbol_lines(each, prefix, width, verbose)]

    gone = [f for f in report.gone if verbose or f.severity is not Severity.NOTE]
    sections = {
        "Host and variables": few(_change_lines(report.host_changes)),
        "Packages": few(_change_lines(report.package_changes)),
        "Other builds of the same version": few(_change_lines(report.build_changes)),
        "Libraries that resolve differently": few(
            [_resolution_line(change, report, width - 2) for change in report.resolution_changes]
        ),
        "Symbols that were lost, and are needed": symbols(report.lost_symbols, report.prefix),
        "Symbols that were missing, and are back": symbols(
            report.regained_symbols, report.old_prefix
        ),
        "Findings that are gone": few(
            [plain(f"{f.severity}[{f.rule}]  {f.headline}", "green") for f in gone]
        ),
    }
    yield plain(f"From {report.old} to {report.new}")
    for title, lines in sections.items():
        yield from [Text(), Text(title, "bold"), *lines] if lines else []
    yield Text()
    same = f"Both sides have {count(report.unchanged, 'finding')} that `symgraph scan` shows. "
    if (verbose and report.findings) or report.errors or report.warnings:
        conclusion = "New findings:"
    elif report.findings or report.gone or any(sections.values()):
        conclusion = "No error or warning is new."
    else:
        conclusion = "Nothing differs."
        if report.unchecked:
            conclusion = (
                f"Nothing differs in what was checked ({len(report.unchecked):,} unchecked)."
            )
    for line in wrapped((same if report.unchanged else "") + conclusion, width):
        line.stylize("bold")
        yield line


def _change_lines(changes: Sequence[ValueChange]) -> list[Text]:
    column = min(max((len(change.name) for change in changes), default=0), 30)
    return [
        plain(f"{change.name:{column}}  ") + plain(_transition(change), "cyan")
        for change in changes
    ]


def _transition(change: ValueChange) -> str:
    if change.old is None:
        return f"added: {change.new}"
    return f"removed: {change.old}" if change.new is None else f"{change.old} -> {change.new}"


def _resolution_line(change: ResolutionChange, report: DiffReport, width: int) -> Text:
    def end(path: str | None, prefix: str | None, package: Package | None) -> str:
        return place(path, prefix, package) if path else "not found"

    old = end(change.old, report.old_prefix, change.old_package)
    new = end(change.new, report.prefix, change.new_package)
    users = change.needed_by
    who = count(len(users), "file") if users[1:] else place(users[0], report.prefix)
    parts = [plain(f"{change.name}, for {who}:"), plain(old, "cyan"), plain(f"-> {new}", "cyan")]
    return folded(parts, width, " ")


def _symbol_lines(
    change: SymbolChange, prefix: str | None, width: int, verbose: bool
) -> Iterator[Text]:
    old, new = change.old_package, change.new_package
    releases = f" ({old} -> {new.version if old.name == new.name else new})" if old and new else ""
    users = listed([place(path, prefix) for path in change.needed_by], 2)
    amount = count(len(change.symbols), "symbol")
    yield from wrapped(
        f"{amount} of {place(change.library, prefix)}{releases}, for {users}:", width, "  "
    )
    names = (plain(symbol.demangled, "cyan") for symbol in change.symbols)
    yield from first_few(names, _MOST_SYMBOLS, verbose, "    ")
