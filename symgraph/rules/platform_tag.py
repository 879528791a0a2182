"""platform-tag: an archive claims machines on which it cannot load."""

from collections.abc import Iterator

from symgraph.analysis.audit.facts import Audit, Demand, Fit
from symgraph.analysis.evidence import Evidence
from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Severity
from symgraph.model.text import dotted, listed
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.whereabouts import comes_with
from symgraph.rules.wording import Words, symbol_lines, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    audit, words = evidence.audit, Words(evidence)
    if audit is None or audit.fit is None:
        return
    fit = audit.fit
    if not fit.is_claimed:
        yield from _not_portable(audit, fit, words)
        return
    if fit.strays:
        yield _wrong_machine(audit, fit, words)
    if fit.excess:
        yield _too_new(audit, fit, words)
    for names in grouped(fit.outside, lambda name: _outside_severity(name, audit, fit)):
        yield _outside(names, audit, fit, words)


def _not_portable(audit: Audit, fit: Fit, words: Words) -> Iterator[Draft]:
    if files := fit.extensions:
        yield Draft(
            severity=Severity.ERROR,
            subject=files[0],
            lines=[
                f"{audit.package.name} is tagged {fit.platform.tag}, and has compiled modules",
                f"{words.files(files)} will load only as {files[0].content.target}.",
            ],
            fix="build it as a package for one platform",
            identity=[fit.platform.tag],
            related=[(file, "is compiled too") for file in files[1:]],
        )


def _wrong_machine(audit: Audit, fit: Fit, words: Words) -> Draft:
    files = list(fit.strays)
    return Draft(
        severity=Severity.ERROR,
        subject=files[0],
        lines=[
            f"{audit.package.name} is tagged {fit.platform.tag}, and built for something else",
            f"{words.file(files[0])} {fit.strays[files[0]]}.",
            f"So {'is' if len(files) == 2 else 'are'} {words.files(files[1:])}."
            if files[1:]
            else None,
        ],
        fix=f"build it with a compiler for {fit.platform.tag}, or tag it for what it is built for",
        identity=["machine", fit.platform.machine],
        related=[(file, fit.strays[file]) for file in files[1:]],
    )


def _too_new(audit: Audit, fit: Fit, words: Words) -> Draft:
    families = grouped(fit.excess, lambda demand: demand.family)
    families.sort(key=lambda demands: demands[0].family != "GLIBC")
    needs = [demands[0].library or _label(demands[0]) for demands in families]
    files = list(dict.fromkeys(demand.file for demands in families for demand in demands))
    platform, is_conda = fit.platform, audit.package.manager == "conda"
    claim = f"is tagged {platform.tag}"
    fix = f"build it for the older system, or tag it {fit.oldest_tag}"
    if is_conda:
        system = f"{platform.system} {dotted(platform.version)}" if platform.version else None
        claim = f"declares {system or f'no {platform.system} version'}"
        fix = f"build it against an older sysroot or SDK, or require {fit.oldest_tag}"
    return Draft(
        severity=Severity.ERROR if platform.version else Severity.WARNING,
        subject=files[0],
        lines=[
            f"{audit.package.name} {claim}, and needs {listed(needs)}",
            *(line for demands in families for line in _excess_lines(demands, fit, words)),
        ],
        fix=fix,
        identity=needs,
        symbols=[name for demands in families for each in demands for name in each.symbols],
        related=[(file, "also needs a newer system") for file in files[1:]],
    )


def _excess_lines(demands: list[Demand], fit: Fit, words: Words) -> list[str]:
    files = list(dict.fromkeys(demand.file for demand in demands))
    family = demands[0].family
    allowed = dotted(fit.allowed[family])
    limit = f"{family} symbols" if allowed == "0" else f"more than {family} {allowed}"
    causes = {
        f"{demangle(name)}@{_label(demand)}" if name else str(demand.library): None
        for demand in demands
        for name in demand.symbols or ([""] if demand.library else [])
    }
    lead = f"{words.files(files)} {verb('need', files)} {limit}{', through:' if causes else '.'}"
    return [lead, *symbol_lines(list(causes))]


def _label(demand: Demand) -> str:
    return f"{demand.family}{'_' if demand.family.isupper() else ' '}{dotted(demand.version)}"


def _outside_severity(name: str, audit: Audit, fit: Fit) -> Severity:
    if comes_with(name) or fit.platform.version is None:
        return Severity.NOTE
    return Severity.ERROR if name in audit.vital else Severity.WARNING


def _outside(names: list[str], audit: Audit, fit: Fit, words: Words) -> Draft:
    files: list[NativeFile] = list({file: None for name in names for file in fit.outside[name]})
    severity, them = _outside_severity(names[0], audit, fit), "them" if names[1:] else "it"
    return Draft(
        severity=severity,
        subject=files[0],
        lines=[
            f"{audit.package.name} needs {listed(names)}, "
            f"which {fit.platform.tag} does not promise",
            f"{words.files(files)} {verb('need', files)} {them}, and neither the wheel nor a "
            f"declared dependency has {them}.",
            "No import is known to fail for it." if severity is Severity.WARNING else None,
        ],
        fix=f"bundle {them} with `auditwheel repair`, or require the package that has {them}",
        identity=names,
        related=[(file, "also needs a library from outside") for file in files[1:]],
    )


RULE = Rule(
    name="platform-tag",
    summary="An archive claims machines on which it cannot load",
    explanation=(
        "A wheel's platform tag, or a conda package's subdir and __glibc or __osx requirement, "
        "tells installers where it works. Its files need newer symbol versions or a newer system "
        "than that, a library that such machines need not have, or another processor."
    ),
    remedy=(
        "Build on the oldest system that you support and bundle outside libraries, or claim the "
        "tag that the finding names."
    ),
    check=check,
)
