"""The rules' own descriptions."""

import json
from collections.abc import Iterator, Sequence

from rich.text import Text

from symgraph.model.known import read_table
from symgraph.model.report import SCHEMA_VERSION
from symgraph.report.terminal.report import wrapped

DESCRIPTIONS: dict[str, dict[str, str]] = read_table("symgraph.faults", "rules.toml")


def index(names: Sequence[str], width: int) -> Iterator[Text]:
    column = max(map(len, names)) + 2
    for name in names:
        yield from wrapped(DESCRIPTIONS[name]["summary"], width, name.ljust(column), "bold")


def entry(name: str, width: int) -> Iterator[Text]:
    rule = DESCRIPTIONS[name]
    yield from wrapped(rule["summary"], width, f"{name}  ", "bold", "  ")
    yield from wrapped(rule["explanation"], width, "  ")
    yield from wrapped(rule["remedy"], width, "  fix: ", "bold green")


def as_json(names: Sequence[str]) -> str:
    described = [{"name": name, **DESCRIPTIONS[name]} for name in names]
    return json.dumps({"schema": SCHEMA_VERSION, "rules": described}, indent=2)
