from symgraph.binary.demangle import demangle
from symgraph.faults.symptoms.platform_tag import (
    FalseTag,
    NeedsNewerCpu,
    NeedsOutsideLibraries,
    NotPortable,
    TooNew,
    UsesForbiddenSymbols,
    WrongMachine,
)
from symgraph.faults.words import Wording, Words, describe, items, roles
from symgraph.model.package import Package
from symgraph.model.text import dotted, listed
from symgraph.simulate.audit_facts import Demand, Fit
from symgraph.simulate.evidence import Reach


def _package(symptom: FalseTag) -> Package:
    assert symptom.cause.package
    return symptom.cause.package


@describe.register
def _not_portable(symptom: NotPortable, words: Words) -> Wording:
    files, tag = symptom.fit.extensions, symptom.fit.platform.tag
    return Wording(
        [
            f"{_package(symptom).name} is tagged {tag}, and has compiled modules",
            f"{words.files(files)} will load only as {files[0].content.target}.",
        ],
        "build it as a package for one platform",
        roles(files[1:], "is compiled too"),
    )


@describe.register
def _wrong_machine(symptom: WrongMachine, words: Words) -> Wording:
    ((file, reason), *rest), tag = symptom.fit.strays.items(), symptom.fit.platform.tag
    return Wording(
        [
            f"{_package(symptom).name} is tagged {tag}, and built for something else",
            f"{words.file(file)} {reason.replace('the process is', 'the tag means')}.",
            f"The same goes for {words.files([other for other, _ in rest])}." if rest else None,
        ],
        f"build it with a compiler for {tag}, or tag it for what it is built for",
        rest,
    )


@describe.register
def _too_new(symptom: TooNew, words: Words) -> Wording:
    fit, platform, package = symptom.fit, symptom.fit.platform, _package(symptom)
    claim = f"is tagged {platform.tag}"
    fix = f"build it for the older system, or tag it {fit.oldest_tag}"
    if package.manager == "conda":
        system = f"{platform.system} {dotted(platform.version)}" if platform.version else None
        claim = f"declares {system or f'no {platform.system} version'}"
        fix = f"build it against an older sysroot or SDK, or require {fit.oldest_tag}"
    return Wording(
        [
            f"{package.name} {claim}, and needs {listed(symptom.identity)}",
            *(line for demands in symptom.families for line in _demand_lines(demands, fit, words)),
        ],
        fix,
        roles(
            (each.file for some in symptom.families for each in some), "also needs a newer system"
        ),
    )


def _demand_lines(demands: list[Demand], fit: Fit, words: Words) -> list[str]:
    files = list(dict.fromkeys(demand.file for demand in demands))
    family, allowed = demands[0].family, dotted(fit.allowed[demands[0].family])
    limit = f"{family} symbols" if allowed == "0" else f"a newer {family} than {allowed}"
    needs = {
        f"{demangle(name)}@{demand.marker or demand.label}"
        if name
        else str(demand.library or demand.marker): None
        for demand in demands
        for name in demand.symbols or ([""] if demand.library or demand.marker else [])
    }
    return [
        f"{words.files(files, 'need')} {limit}{' for these:' if needs else '.'}",
        *items([*needs]),
    ]


@describe.register
def _newer_cpu(symptom: NeedsNewerCpu, words: Words) -> Wording:
    fit, package, level = symptom.fit, _package(symptom), symptom.level
    fix = "build it and all that it links statically with -march=x86-64"
    if package.manager == "conda":
        fix += f", or require _x86_64-microarch-level >={level}"
    return Wording(
        [
            f"{package.name} is for {fit.platform.tag}, and needs an x86-64-v{level} processor",
            f"{words.files(fit.newer_cpu, 'need')} more than the oldest x86-64 processors have. "
            'On those, the loader says "CPU ISA level is lower than required".',
        ],
        fix,
        roles(fit.newer_cpu[1:], "also needs a newer processor"),
    )


@describe.register
def _outside(symptom: NeedsOutsideLibraries, words: Words) -> Wording:
    fit, names = symptom.fit, symptom.identity
    files = list({file: None for name in names for file in fit.outside[name]})
    them, tag = "them" if names[1:] else "it", fit.platform.tag
    headline = f"{_package(symptom).name} needs {listed(names)}, which a {tag} system may lack"
    related = roles(files[1:], "also needs a library from outside")
    if others := listed(symptom.unlikely_suppliers):
        return Wording(
            [
                headline,
                f"{words.files(files, 'need')} {them}. Nothing suggests that {others} would "
                f"supply {them}.",
            ],
            f"bundle {them} with `auditwheel repair`, or name the dependency that has {them} "
            "with --with",
            related,
        )
    return Wording(
        [
            headline,
            f"{words.files(files, 'need')} {them}, and neither the wheel nor a declared "
            f"dependency has {them}.",
            "No import is known to fail because of this."
            if symptom.reach is Reach.CONDITIONAL
            else None,
        ],
        f"bundle {them} with `auditwheel repair`, or require the package that has {them}",
        related,
    )


@describe.register
def _forbidden(symptom: UsesForbiddenSymbols, words: Words) -> Wording:
    fit = symptom.fit
    files = list(dict.fromkeys(each.file for each in fit.forbidden))
    libraries = listed(list(dict.fromkeys(each.library for each in fit.forbidden)))
    untils = [each.until for each in fit.forbidden]
    return Wording(
        [
            f"{_package(symptom).name} uses symbols that a {fit.platform.tag} system may lack",
            f"{words.files(files, 'need')} these of {libraries}, which only some systems export:",
            *items(symptom.symbols),
        ],
        "do without them, or "
        + (f"tag it {fit.oldest_tag}" if all(untils) else "link the library statically"),
        roles(files[1:], "uses them too"),
    )
