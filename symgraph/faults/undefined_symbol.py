"""Nothing in scope provides a symbol."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.environment.names import tagged_suffix
from symgraph.environment.python import Python
from symgraph.faults.base.cause import Cause, Mismatch, NoProvider, cause_of, either, restore
from symgraph.faults.base.context import Context, Failed, best_known_first, library_name
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.near_misses import Difference, NearMiss, likely_providers, near_miss
from symgraph.faults.base.words import Wording, Words, roles, symbol_lines
from symgraph.faults.causes.not_linked import NotLinked
from symgraph.faults.causes.stated import OtherPython, WrongVersion
from symgraph.faults.causes.string_abi import StringAbi
from symgraph.faults.causes.version_skew import Origin, VersionSkew
from symgraph.faults.no_build_for_version import build_for_version
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import breadth_first
from symgraph.model.action import upgrade
from symgraph.model.finding import Severity
from symgraph.model.groups import grouped
from symgraph.model.text import count, dotted
from symgraph.simulate.evidence import Reach
from symgraph.simulate.retries import PYTHON_SYMBOL

_SAMPLE = 12
"""How many of a file's missing symbols are traced. They nearly always share one cause."""


class ProbablyPlugin(Cause, frozen=True):
    """Nothing is known to load the file, and whatever does may supply its symbols."""

    kind = "plugin"


class SymbolsUndefined(Fault, frozen=True):
    rule = "undefined-symbol"

    files: tuple[NativeFile, ...]
    providers: tuple[NativeFile, ...]
    """The libraries that should have the symbols."""
    near_miss: NearMiss | None

    def describe(self, words: Words) -> Wording:
        files, providers, cause = self.files, self.providers, self.cause
        who, python = words.who(files[0]), words.environment.python
        whom = words.who(providers[0]) if providers else None
        lacks, fix = "nothing loaded provides", None
        if providers:
            owner = words.owner(providers[0])
            lacks = f"{owner if owner and providers[1:] else words.file(providers[0])} lacks"
        if isinstance(cause, ProbablyPlugin) and words.is_logged:
            headline = f"{who} needs symbols that nothing provides"
            fix = "if it is a plugin, load it only in the program that it was built for"
        elif isinstance(cause, ProbablyPlugin):
            headline = f"{who} has files that cannot be loaded by themselves"
            fix = "none if it is a plugin, since the program that loads it supplies the symbols"
        elif isinstance(cause, OtherPython) and python and is_named_for(files[0], python):
            headline = f"{who} does not work with Python {dotted(python.version)}"
            if cause.package:
                fix = words.by("try a newer release", cause.actions[0])
        elif isinstance(cause, OtherPython) and python:
            headline = f"{who} was built for another Python"
            fix = words.by(
                f"install a build made for Python {dotted(python.version)}", *cause.actions
            )
        elif whom is None:
            headline = f"{who} needs symbols that nothing provides"
        elif isinstance(cause, StringAbi):
            headline = f"{who} and {whom} were built with different std::string ABIs"
        elif who == whom:
            headline = f"{who}'s own files do not match"
        else:
            headline = f"{who} was built against another {whom}"
        effect = words.effect(self.failed[0])
        if providers and self.failed[0].effective_reach is Reach.UNREACHED:
            effect = "It fails for any code that opens it."
        return Wording(
            [
                headline,
                f"{words.files(files, 'need')} {count(len(self.symbols), 'symbol')} that {lacks}:",
                *symbol_lines(self.symbols),
                *self._near_miss_lines(),
            ],
            fix,
            [
                *roles(providers, "should provide the symbols"),
                *roles(files[1:], "also lacks symbols"),
            ],
            closing=[effect],
        )

    def _near_miss_lines(self) -> list[str]:
        miss = self.near_miss
        if miss is None or isinstance(self.cause, StringAbi):
            return []
        if miss.difference is Difference.VERSION:
            return [
                f"It has {demangle(miss.name)} under another version: {miss.version or 'none'}."
            ]
        return ["It has another signature:", f"  {demangle(miss.name)}"]


@dataclass(frozen=True)
class _Traced:
    """One file's missing symbols."""

    file: NativeFile
    loads: list[Failed[SymbolsNotFound]]
    names: list[str]
    dependencies: list[Image]
    providers: list[Image]
    is_guess: bool
    """The providers were chosen only because their symbols have similar names."""


def find(context: Context) -> Iterator[Fault]:
    by_file = grouped(context.failed(SymbolsNotFound), lambda each: each.failure.requester.file)
    traced = (_traced(loads, context) for loads in by_file)
    files = [each for each in traced if not _follows_a_failure(each, context)]
    for of_package in grouped(files, lambda each: context.package_or_file(each.file)):
        for group in grouped(
            of_package,
            lambda f: context.package_or_file(f.providers[0].file) if f.providers else None,
        ):
            yield _fault(group, context)


def _traced(loads: list[Failed[SymbolsNotFound]], context: Context) -> _Traced:
    failed, links = loads[0], loads[0].links
    user, rows = failed.failure.requester, failed.failure.rows
    names = list(dict.fromkeys(user.binary.imports.names(rows)))
    dependencies = list(breadth_first(user, links))[1:]
    if failed.effective_reach is Reach.UNREACHED:
        skewed = _skewed_providers(user.file, names, dependencies, context)
        return _Traced(user.file, loads, names, dependencies, skewed, bool(skewed))
    images = {link.dependency.name: link.image for link in links.get(user, ())}
    votes = Counter(images.get(user.binary.imports.library(row)) for row in rows)
    named = [image for image, _ in votes.most_common() if image]
    if not named and PYTHON_SYMBOL.match(names[0]) and failed.run.session:
        named = [failed.run.process.program]
    providers = named or likely_providers(names[:_SAMPLE], dependencies)
    return _Traced(user.file, loads, names, dependencies, providers, not named)


def _skewed_providers(
    file: NativeFile, names: list[str], dependencies: list[Image], context: Context
) -> list[Image]:
    """The libraries of other packages that the file links, if every missing name is like theirs.

    Such a file is no plugin that waits for its host, so it fails whoever opens it.
    """
    own = (None, context.owner(file))
    if context.exporters(names[0]) or build_for_version(file, context):
        return []
    if all(context.owner(image.file) in own for image in dependencies):
        return []
    providers: dict[Image, None] = {}
    for name in names[:_SAMPLE]:
        likely = likely_providers([name], dependencies)
        if not likely or context.owner(likely[0].file) in own:
            return []
        providers[likely[0]] = None
    return list(providers)


def _follows_a_failure(each: _Traced, context: Context) -> bool:
    """Whether the package's import failed first, before it could load the symbols' provider."""
    failed = each.loads[0]
    is_warning = failed.effective_reach.severity is Severity.WARNING
    has_failed = failed.run.before is not None and failed.run.before.result.error
    if context.evidence.is_sequence or each.providers or not (is_warning and has_failed):
        return False
    cause = _without_provider(each, context)
    return isinstance(cause, NotLinked) and cause.exporter is not None


def _fault(group: list[_Traced], context: Context) -> Fault:
    first = best_known_first([each.loads[0] for each in group])[0]
    lead, *rest = sorted(group, key=lambda each: each.loads[0] is not first)
    names = tuple(dict.fromkeys(name for each in (lead, *rest) for name in each.names))
    misses = tuple(filter(None, (_near_miss(name, lead) for name in lead.names[:_SAMPLE])))
    cause = _cause(lead, misses, context)
    providers = tuple({image.file: None for each in (lead, *rest) for image in each.providers})
    if isinstance(cause, WrongVersion) and lead.is_guess and not misses and cause.package:
        # A broken pin tells more than similar names do.
        pinned = [i.file for i in lead.dependencies if context.owner(i.file) == cause.package]
        is_confirmed = not pinned or cause.package in map(context.owner, providers)
        providers = providers if is_confirmed else tuple(pinned)
    return SymbolsUndefined(
        tuple(each.file for each in (lead, *rest)),
        providers,
        misses[0] if misses else None,
        subject=lead.file,
        id_subject=group[0].file,
        reach=min(first.effective_reach, Reach.OPTIONAL) if providers else first.effective_reach,
        cause=cause,
        identity=names,
        failed=tuple(failed for each in (lead, *rest) for failed in each.loads),
        symbols=names,
    )


def _cause(lead: _Traced, misses: tuple[NearMiss, ...], context: Context) -> Cause:
    owner = context.owner(lead.file)
    if lead.loads[0].effective_reach is Reach.UNREACHED and not lead.providers:
        return ProbablyPlugin(package=owner)
    if not lead.providers:
        return _without_provider(lead, context)
    if lead.providers[0] is lead.loads[0].run.process.program and context.environment.python:
        actions = restore(owner, lead.file.path)
        if owner and is_named_for(lead.file, context.environment.python):
            # The same source would be built in the same way again.
            actions = either(upgrade(owner), actions)
        return OtherPython(package=owner, actions=actions)

    def would_work(file: NativeFile) -> bool:
        failure = lead.loads[0].failure
        imports, first = failure.requester.binary.imports, failure.rows[:1]
        return file.binary is not None and file.binary.exports.exports_any(imports, first)

    provider = lead.providers[0].file
    cause = cause_of(
        Mismatch(context, lead.file, provider, library_name(provider), would_work, misses)
    )
    if misses or not isinstance(cause, VersionSkew):
        return cause
    # Nothing confirms that this provider is the right one, so look for other causes too.
    other = _without_provider(lead, context)
    if not isinstance(other, NotLinked):
        return other if lead.is_guess else cause
    has_hint = cause.loose_pin or cause.origin in (Origin.SAME_PACKAGE, Origin.OTHER_MANAGER)
    return other if other.exporter and not has_hint else cause


def is_named_for(file: NativeFile, python: Python) -> bool:
    """Whether the file's name says that it was compiled for this very version."""
    return tagged_suffix(file.path) in python.extension_suffixes


def _without_provider(each: _Traced, context: Context) -> Cause:
    dependencies = tuple(image.file for image in each.dependencies)
    process = each.loads[0].run.process
    return cause_of(NoProvider(context, each.file, each.names[0], dependencies, process))


def _near_miss(name: str, each: _Traced) -> NearMiss | None:
    return next(filter(None, (near_miss(name, i.binary.exports) for i in each.providers)), None)
