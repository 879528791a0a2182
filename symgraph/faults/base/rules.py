"""The rules: the public names under which faults are reported."""

from symgraph.model.errors import SymgraphError
from symgraph.model.known import read_table

RULES: dict[str, dict[str, str]] = read_table(__package__, "rules.toml")
RULE_ORDER = {rule: place for place, rule in enumerate(RULES)}


def known_rule(name: str) -> str:
    if name not in RULES:
        raise SymgraphError(f"{name}: no such rule. The rules are {', '.join(sorted(RULES))}")
    return name
