"""The rules' own descriptions."""

import json
from collections.abc import Iterator, Sequence

from rich.text import Text

from symgraph.model.report import SCHEMA_VERSION
from symgraph.report.terminal import wrapped
from symgraph.rules.rule import Rule


def index(rules: Sequence[Rule], width: int) -> Iterator[Text]:
    column = max(len(rule.name) for rule in rules) + 2
    for rule in rules:
        yield from wrapped(rule.summary, width, rule.name.ljust(column), "bold")


def entry(rule: Rule, width: int) -> Iterator[Text]:
    yield from wrapped(rule.summary, width, f"{rule.name}  ", "bold", "  ")
    yield from wrapped(rule.explanation, width, "  ")
    yield from wrapped(rule.remedy, width, "  fix: ", "bold green")


def as_json(rules: Sequence[Rule]) -> str:
    keys = ("name", "summary", "explanation", "remedy")
    described = [{key: getattr(rule, key) for key in keys} for rule in rules]
    return json.dumps({"schema": SCHEMA_VERSION, "rules": described}, indent=2)
