"""Files and lists of them, short enough for a terminal."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from symgraph.model.package import Package
from symgraph.model.text import from_site_folder
from symgraph.report.terminal import plain


def place(path: str, prefix: str | None, package: Package | None = None) -> str:
    """ "torch/lib/libc10.so (pytorch 1.11.0)"."""
    inside, root = path.replace("\\", "/"), (prefix or "").replace("\\", "/")
    if root and inside.startswith(f"{root}/"):
        path = from_site_folder(inside.removeprefix(f"{root}/"))
    return f"{path} ({package})" if package else path


def first_few(lines: Iterable[Text], most: int, verbose: bool, indent: str) -> Iterator[Text]:
    every = list(lines)
    shown = every if verbose or len(every) <= most + 1 else every[:most]
    yield from (Text(indent) + line for line in shown)
    if more := len(every) - len(shown):
        yield plain(f"{indent}and {more:,} more (-v shows them)", "dim")
