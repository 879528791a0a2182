"""What to say of a log that no finding accounts for. Only evidence clears the libraries."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

from symgraph.environment.requirements import Requirements
from symgraph.model.explanation import Conclusion, LogMessage, Status
from symgraph.model.finding import Severity
from symgraph.queries.explain.inquiry import Inquiry
from symgraph.queries.explain.messages import VERSION_ROLES, Role, role_of
from symgraph.queries.explain.mismatch import is_meant_by
from symgraph.queries.explain.setting import installed
from symgraph.queries.explain.suspects import is_ordinary_exception
from symgraph.report.wording import explanation as words
from symgraph.report.wording.words import step_in_words

_MOST_PACKAGES = 20
_MOST_CHECKS = 4
_SONAME = re.compile(r"\.so\.\d")


def without_cause(messages: Sequence[LogMessage], inquiry: Inquiry) -> tuple[Conclusion, str]:
    trail, evidence = inquiry.trail, inquiry.scan.evidence
    roles = {role_of(message) for message in messages}
    errors = sum(finding.severity is Severity.ERROR for finding in inquiry.scan.findings)
    is_elsewhere = trail.packages and not (evidence.is_sequence or installed(trail, inquiry.world))
    if is_elsewhere and (roles - {Role.CRASH} or trail.has_installed_files):
        return Conclusion.NOT_REPRODUCED, words.of_another_environment(trail.packages, errors)
    if messages and all(message.status is Status.FALSE_ALARM for message in messages):
        return Conclusion.FALSE_ALARM, words.false_alarm(errors)
    if Role.UNRELATED in roles and roles <= {Role.UNRELATED, Role.UNLOADED, Role.CRASH}:
        return Conclusion.NOT_LINKING, words.shows_another_error(errors)
    if trail.raised and not messages:
        if is_ordinary_exception(trail):
            return Conclusion.NOT_LINKING, words.ordinary_exception(trail.raised.kind, errors)
        if module := _absent_module(inquiry):
            return Conclusion.NOT_LINKING, words.not_installed(module, errors)
    checked = words.Checked(
        binaries=len(evidence.files),
        steps=[*map(step_in_words, inquiry.steps)],
        files=[inquiry.environment.short(file.path) for file in inquiry.loaded],
        unchecked=len(inquiry.unchecked),
        errors=errors,
    )
    answer = words.no_cause(checked, bool(messages), Role.CRASH in roles)
    clues = [*_copies_on_search_path(messages, inquiry), *_broken_pins(inquiry)]
    return Conclusion.NOT_REPRODUCED, words.with_clues(answer, clues)


def _copies_on_search_path(messages: Sequence[LogMessage], inquiry: Inquiry) -> Iterator[str]:
    """A version check does not say which program made it. That variable reaches every program."""
    environment = inquiry.environment
    checks = [message for message in messages if role_of(message) in VERSION_ROLES][-_MOST_CHECKS:]
    folders = inquiry.world.loader.machine.variables.get("LD_LIBRARY_PATH", "").split(":")
    for folder in filter(None, folders if checks else ()):
        for name in sorted(environment.filesystem.entries(environment.filesystem.locate(folder))):
            if _SONAME.search(name) and any(is_meant_by(check, name) for check in checks):
                yield words.on_search_path(f"{folder}/{name}")
                return


def _broken_pins(inquiry: Inquiry) -> Iterator[str]:
    """Packages in a traceback that do not accept each other can fail in any words."""
    runtime, environment = inquiry.world.runtime, inquiry.environment
    modules = sorted(installed(inquiry.trail, inquiry.world))[:_MOST_PACKAGES]
    paths = filter(None, (runtime.find_module(module) for module in modules if runtime))
    owners = (environment.ownership.owner(environment.root_for(path)) for path in paths)
    requirements = Requirements(environment)
    for user, provider in permutations(dict.fromkeys(filter(None, owners)), 2):
        if pin := requirements.broken(user, provider):
            yield words.broken_pin(user, str(pin), provider)


def _absent_module(inquiry: Inquiry) -> str | None:
    """The package that the last exception says is missing, if it is indeed not installed."""
    raised, runtime = inquiry.trail.raised, inquiry.world.runtime
    module = raised.text.removeprefix("No module named ").strip("'") if raised else ""
    is_package = module.isidentifier() and not module.startswith("_")
    is_import = raised is not None and raised.kind == "ModuleNotFoundError"
    is_absent = is_import and is_package and runtime and not runtime.find_module(module)
    return module if is_absent else None
