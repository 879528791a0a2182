"""Gives each symptom its rule and its severity, and joins those that have one cause."""

from collections.abc import Iterable
from typing import NamedTuple

from symgraph.faults.fault import Fault
from symgraph.model.finding import Severity
from symgraph.model.groups import grouped
from symgraph.rules.registry import RULES

_KINDS = [(kind, rule) for rule, kinds in RULES.items() for kind in kinds]


class Judgement(NamedTuple):
    rule: str
    severity: Severity
    symptom: Fault


def judge(symptoms: Iterable[Fault]) -> list[list[Judgement]]:
    """A list for each finding, with the symptom to show in full first."""
    places = {
        s: next(n for n, (kind, _) in enumerate(_KINDS) if isinstance(s, kind)) for s in symptoms
    }
    judged = [Judgement(_KINDS[place][1], s.reach.severity, s) for s, place in places.items()]
    judged.sort(key=lambda each: (each.severity.rank, places[each.symptom]))
    return grouped(judged, lambda each: each.symptom.cause.key or each.symptom)
