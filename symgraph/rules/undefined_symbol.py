"""undefined-symbol: nothing in scope provides a symbol."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.faults import PYTHON_SYMBOL
from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import breadth_first
from symgraph.model.finding import Severity
from symgraph.model.text import count, dotted
from symgraph.rules import remedies
from symgraph.rules.grouping import Case, cases, grouped, party
from symgraph.rules.near_misses import (
    Difference,
    NearMiss,
    likely_providers,
    near_miss,
    uses_new_string_abi,
)
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.skew import Cause, Skew
from symgraph.rules.wording import Words, symbol_lines, verb

_SAMPLE = 12
"""How many of a file's missing symbols are traced. They nearly always share one cause."""


@dataclass(frozen=True)
class _Lack:
    """One file's missing symbols."""

    case: Case[SymbolsNotFound]
    names: list[str]
    providers: list[Image]
    """The libraries that should have had them."""

    @property
    def provider(self) -> Image | None:
        return self.providers[0] if self.providers else None

    @property
    def file(self) -> NativeFile:
        return self.case.failure.requester.file


def check(evidence: Evidence) -> Iterator[Draft]:
    by_file = grouped(cases(evidence, SymbolsNotFound), lambda case: case.failure.requester.file)
    lacks = [_lack(group[0], evidence) for group in by_file]
    lacks = [lack for lack in lacks if not _is_aftermath(lack, evidence)]
    for of_package in grouped(lacks, lambda lack: party(lack.file, evidence)):
        for group in grouped(of_package, lambda k: k.provider and party(k.provider.file, evidence)):
            yield _draft(group, evidence)


def _lack(case: Case[SymbolsNotFound], evidence: Evidence) -> _Lack:
    names = list(dict.fromkeys(case.failure.requester.binary.imports.names(case.failure.rows)))
    return _Lack(case, names, [] if case.severity is Severity.NOTE else _providers(case, names))


def _is_aftermath(lack: _Lack, evidence: Evidence) -> bool:
    """Its package's import failed, and might have gone on to bring the symbols into scope."""
    fault = lack.case.fault
    if evidence.is_sequence or lack.case.severity is not Severity.WARNING or lack.provider:
        return False
    has_failed = fault.run.before is not None and fault.run.before.result.error
    return bool(has_failed and _out_of_scope(lack, evidence).related)


def _providers(case: Case[SymbolsNotFound], names: list[str]) -> list[Image]:
    requester, links = case.failure.requester, case.fault.links
    images = {link.dependency.name: link.image for link in links.get(requester, ())}
    named = Counter(images.get(requester.binary.imports.library(row)) for row in case.failure.rows)
    if providers := [image for image, _ in named.most_common() if image]:
        return providers
    if PYTHON_SYMBOL.match(names[0]) and case.fault.run.session:
        return [case.fault.run.process.program]
    return likely_providers(names[:_SAMPLE], list(breadth_first(requester, links))[1:])


def _draft(group: list[_Lack], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0]
    files = [lack.file for lack in group]
    names = list(dict.fromkeys(name for lack in group for name in lack.names))
    how_many = count(len(names), "symbol")
    headline, cause = _diagnosis(lead, evidence)
    providers = list({image.file: None for lack in group for image in lack.providers})
    lacks = "nothing loaded provides"
    if providers:
        owner = evidence.environment.owner(providers[0])
        lacks = f"{owner if owner and providers[1:] else words.file(providers[0])} lacks"
    return Draft(
        severity=lead.case.severity,
        subject=lead.file,
        lines=[
            headline,
            f"{words.files(files)} {verb('need', files)} {how_many} that {lacks}:",
            *symbol_lines(names),
            *(cause.explanation or "").split("\n"),
            words.effect(lead.case.fault),
        ],
        fix=cause.fix,
        identity=names,
        fault=lead.case.fault,
        culprit=cause.culprit,
        symbols=names,
        related=[
            *((provider, "should provide the symbols") for provider in providers),
            *cause.related,
            *((file, "also lacks symbols") for file in files[1:]),
        ],
    )


def _diagnosis(lack: _Lack, evidence: Evidence) -> tuple[str, Cause]:
    words, environment = Words(evidence), evidence.environment
    who, provider = words.who(lack.file), lack.provider
    if lack.case.severity is Severity.NOTE:
        fix = "none if it is a plugin, whose host supplies them"
        return f"{who} has files that cannot be loaded by themselves", Cause(None, fix)
    if provider and provider is lack.case.fault.run.process.program and environment.python:
        owner = environment.owner(lack.file)
        fix = f"install a build made for Python {dotted(environment.python.version)}"
        fix += f": {remedies.reinstall(owner)}" if owner else ""
        return f"{who} was built for another Python", Cause(None, fix)

    def would_serve(file: NativeFile) -> bool:
        return file.binary is not None and len(file.binary.exports.find(lack.names[0])) > 0

    if provider is None:
        return f"{who} needs symbols that nothing provides", _out_of_scope(lack, evidence)
    whom = words.who(provider.file)
    misses = [m for n in lack.names[:_SAMPLE] if (m := _near_miss(n, lack.providers))]
    if misses and all(miss.difference is Difference.STRING_ABI for miss in misses):
        headline = f"{who} and {whom} were built with different std::string ABIs"
        return headline, _other_abi(misses[0], lack.file, provider.file, evidence)
    cause = Skew(lack.file, provider.file, evidence, would_serve).cause()
    if (
        not misses
        and not cause.explanation
        and (elsewhere := _out_of_scope(lack, evidence)).related
    ):
        cause = elsewhere
    explanation = "\n".join(filter(None, [*map(_instead, misses[:1]), cause.explanation]))
    headline = (
        f"{who} was built against another {whom}"
        if who != whom
        else f"{who}'s own files do not match"
    )
    return headline, replace(cause, explanation=explanation)


def _near_miss(name: str, providers: list[Image]) -> NearMiss | None:
    return next(filter(None, (near_miss(name, image.binary.exports) for image in providers)), None)


def _instead(miss: NearMiss) -> str:
    if miss.difference is Difference.VERSION:
        return f"It has {demangle(miss.name)} under another version: {miss.version or 'none'}."
    return f"It has another signature:\n  {demangle(miss.name)}"


def _other_abi(miss: NearMiss, user: NativeFile, provider: NativeFile, evidence: Evidence) -> Cause:
    words = Words(evidence)
    theirs = int(uses_new_string_abi(miss.name))
    who, whom = words.who(user), words.who(provider)
    owners = [evidence.environment.owner(file) for file in (user, provider)]
    managers = [owner.manager for owner in owners if owner]
    mixed = f" (here {' and '.join(managers)})" if len(set(managers)) > 1 else ""
    return Cause(
        f"{who} has _GLIBCXX_USE_CXX11_ABI={1 - theirs} and {whom} has {theirs}, so their C++ "
        "names are spelled differently.",
        f"take {who} and {whom} from one source{mixed}, or rebuild {who} with "
        f"-D_GLIBCXX_USE_CXX11_ABI={theirs}",
    )


def _out_of_scope(lack: _Lack, evidence: Evidence) -> Cause:
    words, process = Words(evidence), lack.case.fault.run.process
    who, loaded = words.who(lack.file), [image.file for image in process.links]
    for file in (*loaded, *evidence.environment.all_natives):
        if file.binary and file is not lack.file and len(file.binary.exports.find(lack.names[0])):
            state = "was loaded without RTLD_GLOBAL" if file in loaded else "is not loaded"
            explanation = f"{words.file(file)} has it, but is not a dependency and {state}."
            fix = f"link {who} against {words.path(file)}, or first load that with RTLD_GLOBAL"
            return Cause(explanation, fix, ((file, "has the symbol, out of scope"),))
    fix = f"rebuild {who} with the library that defines them, or install another build"
    return Cause("It was probably linked without a library that it uses.", fix)


RULE = Rule(
    name="undefined-symbol",
    summary="No library in scope provides a symbol",
    explanation=(
        "Every library was found, but none of them has a symbol that the file uses. Most often it "
        "was built against another version of a library than the one installed, or with the other "
        "std::string ABI. The finding names the library that should have it, and the near miss."
    ),
    remedy=(
        "Install the version that it was built against, take both packages from one source, or "
        "rebuild it against what is installed, with pip's --no-build-isolation."
    ),
    check=check,
)
