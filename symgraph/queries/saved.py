"""Reads a JSON report that an earlier run saved."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from symgraph.model.errors import SymgraphError
from symgraph.model.report import SCHEMA_VERSION

T = TypeVar("T")

HOW_TO_SAVE = "Save one with `symgraph scan -o FILE.json`"


def read_report(path: str) -> dict[str, Any]:
    """The report's top-level object, whose `findings` are objects."""
    try:
        report = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise SymgraphError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SymgraphError(f"{path}: is not a JSON report ({error}). {HOW_TO_SAVE}") from error
    schema = report.get("schema") if isinstance(report, dict) else None
    if isinstance(schema, int) and schema > SCHEMA_VERSION:
        raise SymgraphError(f"{path}: has schema {schema}, which needs a newer symgraph")
    findings = report.get("findings") if isinstance(schema, int) else None
    if not isinstance(findings, list) or not all(isinstance(each, dict) for each in findings):
        raise SymgraphError(f"{path}: is not a symgraph report. {HOW_TO_SAVE}")
    return dict(report)


def typed(saved: object, kind: type[T], problem: str) -> T:
    """Part of a report, checked against `kind`. Keys that a later release added are left out."""
    try:
        return msgspec.convert(saved, kind)
    except msgspec.ValidationError as error:
        raise SymgraphError(f"{problem}: {error}") from error
