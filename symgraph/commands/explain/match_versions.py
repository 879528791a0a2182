"""A module that was built for another version of a package or of a library.

The files often cannot show it, and the log can.
"""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from symgraph.commands.explain.candidates import Candidate, home_of, stem
from symgraph.commands.explain.hints import user_of
from symgraph.commands.explain.parse_log import Role, kind_of, role_of
from symgraph.commands.explain.result import LogMessage
from symgraph.commands.explain.simulations import Simulations
from symgraph.commands.explain.traceback import top_level
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.logged_mismatch import logged_mismatch
from symgraph.simulate.imports import Imports


def causes_of_mismatch(
    message: LogMessage, simulations: Simulations, known: Sequence[Candidate]
) -> list[Candidate]:
    """`known` are the causes of the log's other messages."""
    needed, module = message.module or "", user_of(message, simulations.logged)
    provider = {top_level(needed)}
    # The simulation may stop before it reaches the module, so a scan's note counts too.
    candidates = [
        candidate
        for candidate in (*known, *simulations.candidates())
        if candidate.rule == "api-mismatch" and candidate.involves(provider)
    ]
    if module is None and (serious := [each for each in candidates if not each.is_note]):
        return serious[:1]
    if (module := module or _only_user_of(needed, simulations)) is None:
        return []
    own = [candidate for candidate in candidates if candidate.concerns({top_level(module)})]
    # The same words are printed when the provider itself does not load.
    broken = [
        candidate for candidate in known if candidate.stops_a_load and candidate.concerns(provider)
    ]
    files = _compiled(module, simulations), _compiled(needed, simulations)
    return own[:1] or broken or _from_the_log(*files, module, needed, simulations)


def _only_user_of(needed: str, simulations: Simulations) -> str | None:
    """A warning has no traceback. But often only one compiled package requires the other."""
    context, provider = simulations.scan.context, _compiled(needed, simulations)
    owner = context.owner(provider) if provider else None
    requirers = {pin.requirer for pin in context.requirements.on(owner)} if owner else set()
    files = (file for file in simulations.files if context.owner(file) in requirers)
    users = set(filter(None, map(Imports(simulations.world).module_holding, files)))
    return users.pop() if len(users) == 1 else None


def suspects_of_version_check(message: LogMessage, simulations: Simulations) -> list[Candidate]:
    """A file of the log's packages, and the copy of the library that it gets from elsewhere."""
    if role_of(message) is not Role.VERSION_CHECK:
        return []
    environment = simulations.environment
    # The package's own Python code may be what the compiled module is compared with.
    own = (e for e in simulations.candidates() if message.module and e.involves({message.module}))
    if mixed := [e for e in own if e.rule == "unloadable-file" and not e.is_note]:
        return mixed
    packages = simulations.logged.packages | set(re.findall(r"\w+", message.text))
    loads = (simulations.replay or simulations.scan).evidence.first_loads
    imports = Imports(simulations.world)
    users: dict[str, tuple[NativeFile, NativeFile, str, str]] = {}
    for user, (_, links, _) in loads.items():
        path = environment.short(user.path)
        for link in links if home_of(path) in packages or imports.module_holding(user) else ():
            provider = link.image.file if link.image else None
            is_meant = provider and is_meant_by(message, link.dependency.name)
            if is_meant and provider and environment.owner(provider) != environment.owner(user):
                users.setdefault(home_of(path), (user, provider, path, link.dependency.name))
    # A library that aborts prints no traceback. Often only one package uses it.
    named = [home for home in users if home in packages or len(users) == 1]
    return _from_the_log(*users[named[0]], simulations) if named else []


def is_meant_by(message: LogMessage, library: str) -> bool:
    """Whether a version check is about this library."""
    globs = [stem(message.library)] if message.library else kind_of(message).about
    return any(fnmatchcase(stem(library), glob) for glob in globs)


def _from_the_log(
    user: NativeFile | None,
    provider: NativeFile | None,
    module: str,
    needed: str,
    simulations: Simulations,
) -> list[Candidate]:
    if user is None or provider is None:
        return []
    evidence = simulations.scan.evidence
    fault = logged_mismatch(evidence, user, provider, module, needed)
    return simulations.candidates(Diagnosis(evidence, faults=[fault]))


def _compiled(name: str, simulations: Simulations) -> NativeFile | None:
    """The extension module that a dotted name lies in, or else the nearest one in its package."""
    runtime, environment = simulations.world.runtime, simulations.environment
    while runtime and name:
        if path := runtime.find_module(name):
            place = os.path.dirname(path) if os.path.basename(path) == "__init__.py" else path
            if files := environment.binaries_under([environment.root_for(place)]):
                return min(files, key=lambda file: file.path)
        name = name.rpartition(".")[0]
    return None
