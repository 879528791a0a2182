"""The answer for a log that no problem explains. It rules out libraries only on evidence."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

from symgraph.commands.explain import answers as words
from symgraph.commands.explain.find_environment import installed
from symgraph.commands.explain.guesses import is_ordinary_exception
from symgraph.commands.explain.match_versions import is_meant_by
from symgraph.commands.explain.parse_log import VERSION_ROLES, Role, role_of
from symgraph.commands.explain.result import Conclusion, LogMessage, Status
from symgraph.commands.explain.simulations import Simulations
from symgraph.environment.requirements import Requirements
from symgraph.faults.base.words import step_in_words
from symgraph.model.finding import Severity

_MOST_PACKAGES = 20
_MOST_CHECKS = 4
_SONAME = re.compile(r"\.so\.\d")


def without_cause(
    messages: Sequence[LogMessage], simulations: Simulations
) -> tuple[Conclusion, str]:
    logged, evidence = simulations.logged, simulations.scan.evidence
    roles = {role_of(message) for message in messages}
    errors = sum(each.severity is Severity.ERROR for each in simulations.scan.problems)
    is_elsewhere = logged.packages and not (
        evidence.is_sequence or installed(logged, simulations.world)
    )
    if is_elsewhere and (roles - {Role.CRASH} or logged.has_installed_files):
        return Conclusion.NOT_REPRODUCED, words.of_another_environment(logged.packages, errors)
    if messages and all(message.status is Status.FALSE_ALARM for message in messages):
        return Conclusion.FALSE_ALARM, words.false_alarm(errors)
    if Role.UNRELATED in roles and roles <= {Role.UNRELATED, Role.UNLOADED, Role.CRASH}:
        return Conclusion.NOT_LINKING, words.shows_another_error(errors)
    if logged.raised and not messages:
        if is_ordinary_exception(logged):
            return Conclusion.NOT_LINKING, words.ordinary_exception(logged.raised.kind, errors)
        if module := _absent_module(simulations):
            return Conclusion.NOT_LINKING, words.not_installed(module, errors)
    checked = words.Checked(
        binaries=len(evidence.files),
        steps=[*map(step_in_words, simulations.steps)],
        files=[simulations.environment.short(file.path) for file in simulations.loaded],
        unchecked=len(simulations.unchecked),
        errors=errors,
    )
    answer = words.no_cause(checked, bool(messages), Role.CRASH in roles)
    hints = [*_copies_on_search_path(messages, simulations), *_broken_pins(simulations)]
    return Conclusion.NOT_REPRODUCED, words.with_hints(answer, hints)


def _copies_on_search_path(
    messages: Sequence[LogMessage], simulations: Simulations
) -> Iterator[str]:
    """Hint at a copy on LD_LIBRARY_PATH. It affects any program that may have made the check."""
    environment = simulations.environment
    checks = [message for message in messages if role_of(message) in VERSION_ROLES][-_MOST_CHECKS:]
    folders = simulations.world.loader.machine.variables.get("LD_LIBRARY_PATH", "").split(":")
    for folder in filter(None, folders if checks else ()):
        for name in sorted(environment.filesystem.entries(environment.filesystem.locate(folder))):
            if _SONAME.search(name) and any(is_meant_by(check, name) for check in checks):
                yield words.on_search_path(f"{folder}/{name}")
                return


def _broken_pins(simulations: Simulations) -> Iterator[str]:
    """Hint at broken pins between the traceback's packages, which can cause any kind of error."""
    runtime, environment = simulations.world.runtime, simulations.environment
    modules = sorted(installed(simulations.logged, simulations.world))[:_MOST_PACKAGES]
    paths = filter(None, (runtime.find_module(module) for module in modules if runtime))
    owners = (environment.ownership.owner(environment.root_for(path)) for path in paths)
    requirements = Requirements(environment)
    for user, provider in permutations(dict.fromkeys(filter(None, owners)), 2):
        if pin := requirements.broken(user, provider):
            yield words.broken_pin(user, str(pin), provider)


def _absent_module(simulations: Simulations) -> str | None:
    """The package that the last exception says is missing, if it is indeed not installed."""
    raised, runtime = simulations.logged.raised, simulations.world.runtime
    module = raised.text.removeprefix("No module named ").strip("'") if raised else ""
    is_package = module.isidentifier() and not module.startswith("_")
    is_import = raised is not None and raised.kind == "ModuleNotFoundError"
    is_absent = is_import and is_package and runtime and not runtime.find_module(module)
    return module if is_absent else None
