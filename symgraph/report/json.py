"""A report as JSON, in the shape that `schema.json` describes."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from symgraph.model.report import SCHEMA_VERSION, Report, SymbolBinding


def render(report: Report) -> str:
    summary = {
        "binaries": report.binaries,
        "errors": len(report.errors),
        "warnings": len(report.warnings),
        "notes": len(report.notes),
        "unchecked": len(report.unchecked),
    }
    body = _plain(report)
    del body["binaries"]
    if body.get("bindings", ()) is None:
        del body["bindings"]
    return json.dumps({"schema": SCHEMA_VERSION, "summary": summary, **body}, indent=2) + "\n"


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, SymbolBinding):
        return {"from": value.consumer, "symbol": value.symbol, "to": value.provider}
    if is_dataclass(value):
        public = (field.name for field in fields(value) if not field.name.startswith("_"))
        return {name: _plain(getattr(value, name)) for name in public}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]
