"""Tells you why native libraries do not load, or load the wrong code.

The names in `__all__` are the whole public API. Everything else is private.
"""

__all__ = [
    "AuditReport",
    "Finding",
    "LoadReport",
    "Package",
    "Report",
    "ScanReport",
    "Severity",
    "SymgraphError",
    "audit",
    "load",
    "scan",
]

# The names are imported on first use. This file runs before the program can catch Ctrl-C, and in
# every worker, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from symgraph._api import audit, load, scan
    from symgraph.model.audit import AuditReport
    from symgraph.model.errors import SymgraphError
    from symgraph.model.finding import Finding, Severity
    from symgraph.model.package import Package
    from symgraph.model.report import LoadReport, Report, ScanReport
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from symgraph import _api

        return getattr(_api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
