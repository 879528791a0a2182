"""The rules, in the order in which findings of equal severity are shown: causes before effects."""

from importlib import import_module

from symgraph.analysis.evidence import Evidence
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding
from symgraph.rules.rule import Rule

_MODULES = (
    "platform_tag",
    "unloadable_file",
    "host_too_old",
    "shadowed_library",
    "undefined_symbol",
    "missing_version",
    "missing_library",
    "executable_stack",
    "static_tls",
    "clobbered_file",
    "duplicate_provider",
    "needs_preload",
    "duplicate_runtime",
    "undeclared_dependency",
    "leaked_symbols",
    "unused_dependency",
    "stale_rpath",
)

RULES: dict[str, Rule] = {
    rule.name: rule for rule in (import_module(f"{__package__}.{name}").RULE for name in _MODULES)
}


def rule_named(name: str) -> Rule:
    if name not in RULES:
        raise SymgraphError(f"{name}: no such rule. The rules are {', '.join(sorted(RULES))}")
    return RULES[name]


def judge(evidence: Evidence) -> tuple[Finding, ...]:
    """Every rule's findings, worst first."""
    findings = [
        finding
        for rule in RULES.values()
        for finding in sorted(rule.findings(evidence), key=lambda found: (found.path, found.id))
    ]
    return tuple(sorted(findings, key=lambda finding: finding.severity.rank))
