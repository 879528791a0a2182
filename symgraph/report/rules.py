"""The rules' own descriptions."""

import json
from collections.abc import Iterator, Sequence

from rich.text import Text

from symgraph.faults.base.rules import RULES
from symgraph.model.report import SCHEMA_VERSION
from symgraph.report.terminal.report import wrapped


def index(names: Sequence[str], width: int) -> Iterator[Text]:
    column = max(map(len, names)) + 2
    for name in names:
        yield from wrapped(RULES[name]["summary"], width, name.ljust(column), "bold")


def entry(name: str, width: int) -> Iterator[Text]:
    rule = RULES[name]
    yield from wrapped(rule["summary"], width, f"{name}  ", "bold", "  ")
    yield from wrapped(rule["explanation"], width, "  ")
    yield from wrapped(rule["remedy"], width, "  fix: ", "bold green")


def as_json(names: Sequence[str]) -> str:
    described = [{"name": name, **RULES[name]} for name in names]
    return json.dumps({"schema": SCHEMA_VERSION, "rules": described}, indent=2)
