"""The findings that could account for a log, when none is shown to."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from symgraph.commands.explain.candidates import SILENT_RULES, Candidate, stem
from symgraph.commands.explain.parse_log import Role, kind_of, role_of
from symgraph.commands.explain.result import LogMessage
from symgraph.commands.explain.simulations import Simulations
from symgraph.commands.explain.traceback import LoggedProcess, is_in_package, top_level
from symgraph.commands.shared.file_names import file_name
from symgraph.environment.names import is_library_name
from symgraph.model.finding import Finding, Severity
from symgraph.simulate.evidence import Reach

# These end in the loader's own message, and not in a crash.
_LOUD_RULES = (
    "missing-library",
    "missing-version",
    "needs-preload",
    "host-too-old",
    "executable-stack",
    "static-tls",
)
# Packages raise other exceptions, such as RuntimeError or AttributeError, when a library is absent.
_ORDINARY = re.compile(
    r"(?:Assertion|Index|Key|Name|Recursion|Syntax|Indentation|Type|Unbound\w+|Unicode\w+|Value"
    r"|ZeroDivision|FileNotFound|FileExists|Permission|json\.[\w.]+)Error"
)
_ABOUT_LIBRARIES = re.compile(
    r"(?i)\blib|\bload|\bdll\b|\.(?:so|dylib)\b|symbol|binary|compiled|built|version|plugin"
    r"|backend|extension|\bnative|NoneType"
)
_MOST_NOTES = 3
_MOST_NAMES = 4


def is_ordinary_exception(logged: LoggedProcess) -> bool:
    """Whether Python code raised it for a reason of its own, once its packages were imported."""
    raised = logged.raised
    if raised is None or not raised.frames or not _ORDINARY.fullmatch(raised.kind):
        return False
    is_importing = any(is_in_package(frame) and "<module>" in frame for frame in raised.frames)
    is_compiled = ".pyx" in raised.frames[-1]
    return not (is_importing or is_compiled or _ABOUT_LIBRARIES.search(raised.text))


def suspects_of_crash(simulations: Simulations) -> list[Candidate]:
    """What the log's own steps lead to. Failing that, the environment's errors and hazards."""
    logged = simulations.logged
    scanned = [
        lead
        for lead in simulations.leads(simulations.scan)
        if lead.finding.severity is Severity.ERROR or (_is_silent(lead) and not lead.is_note)
    ]
    scanned.sort(key=lambda lead: not _can_crash(lead))
    replayed = [lead for lead in simulations.leads(simulations.replay) if _can_crash(lead)]
    frames = set(map(file_name, logged.paths))
    near = [
        lead
        for lead in filter(_can_crash, scanned)
        if file_name(lead.finding.path) in frames
        or (lead.concerns(logged.packages | logged.loaded) and _could_happen(lead, logged))
    ]
    hazards = (e for e in simulations.leads() if _is_silent(e) and e.involves(logged.packages))
    return (
        [*(lead for lead in replayed if not lead.is_note), *near]
        or [e for e in scanned if e.finding.severity is Severity.ERROR or _could_happen(e, logged)]
        or [lead for lead in hazards if _could_happen(lead, logged)][:_MOST_NOTES]
    )


def suspects_of_error(simulations: Simulations, messages: Sequence[LogMessage]) -> list[Candidate]:
    """Faults of the log's packages and of the libraries that it mentions, the likeliest first."""
    logged = simulations.logged
    said = " ".join([logged.raised.whole if logged.raised else "", *(m.text for m in messages)])
    words = set(map(stem, re.findall(r"(?<![\w/.+-])[\w.+-]{3,64}+(?!/)", said)))
    words -= {package.lower() for package in logged.packages}
    globs = [glob for message in messages for glob in kind_of(message).about]
    is_ordinary = is_ordinary_exception(logged) and not messages
    lacks_extension = any(role_of(message) is Role.NO_EXTENSION for message in messages)

    def weight(lead: Candidate) -> int:
        is_meant = any(fnmatchcase(name, glob) for name in lead.stems for glob in globs)
        is_named = is_meant or not words.isdisjoint(lead.stems)
        is_near = lead.concerns(logged.packages)
        if is_near and lead.finding.severity is Severity.ERROR:
            return 4 + is_named
        if is_near and lead.finding.rule == "clobbered-file" and not lead.is_note:
            return 3
        if is_ordinary:
            return 0
        if _is_silent(lead) and lead.involves(logged.packages):
            return is_named + (not lead.is_note) * 2 + (lead.is_note and bool(globs))
        if is_near and (is_named or lacks_extension or (_is_caught(lead) and not lead.is_note)):
            return 1 + is_named + (not lead.is_note)
        return int(is_meant and _is_silent(lead) and not lead.is_note)

    weights = {lead: weight(lead) for lead in simulations.leads()}
    found = sorted(filter(weights.get, weights), key=lambda lead: -weights[lead])
    found = [lead for n, lead in enumerate(found) if not lead.is_note or n < _MOST_NOTES]
    # A file that lacks another symbol than the log says is another build of it.
    if is_ordinary or any(message.symbol for message in messages):
        return found
    return [*_failing_files(simulations), *found]


def _failing_files(simulations: Simulations) -> list[Candidate]:
    """Whatever its words, an error that names a library which does not load may well mean that."""
    text = simulations.logged.raised.whole if simulations.logged.raised else ""
    names = filter(is_library_name, re.findall(r"[\w./+-]*\w", text))
    named = (file for name in islice(names, _MOST_NAMES) for file in simulations.copies(name)[:1])
    diagnoses = filter(
        None, map(simulations.load, dict.fromkeys([*named, *simulations.named_files]))
    )
    leads = (lead for diagnosis in diagnoses for lead in simulations.leads(diagnosis))
    return [lead for lead in leads if lead.stops_a_load and lead.finding.severity is Severity.ERROR]


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Two simulations may report one problem in different words. The first stays."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule, finding.path), finding)
    return list({finding.id: finding for finding in first.values()}.values())


def _is_silent(lead: Candidate) -> bool:
    return lead.finding.rule in SILENT_RULES


def _can_crash(lead: Candidate) -> bool:
    return lead.finding.rule not in _LOUD_RULES


def _is_caught(lead: Candidate) -> bool:
    return any(symptom.reach is Reach.CAUGHT for symptom in lead.symptoms)


def _could_happen(lead: Candidate, logged: LoggedProcess) -> bool:
    """A clash between imports needs one of them at least, where the log shows any."""
    modules = set(map(top_level, lead.finding.steps))
    return not (logged.packages and modules) or not modules.isdisjoint(logged.packages)
