from symgraph.faults.context import library_name
from symgraph.faults.symptoms.packaging import (
    DependencyUndeclared,
    DependencyUnused,
    RangeTooLoose,
    SymbolsLeaked,
)
from symgraph.faults.words import Wording, Words, describe, roles, symbol_lines
from symgraph.model.text import count, listed


@describe.register
def _loose(symptom: RangeTooLoose, words: Words) -> Wording:
    found, name = symptom.found, symptom.package.name
    versions = listed([each.version for each in found.failing], 6)
    return Wording(
        [
            f"{name} accepts releases of {found.failing[0].name} with which it does not load",
            f"It requires {found.declared}, and fails with {versions}.",
            f"With {found.failing[-1].version}: {found.reason}",
        ],
        f"require {found.requirement}"
        if found.requirement
        else f"try other releases of {found.failing[0].name}, or rebuild {name} for one of these",
    )


@describe.register
def _undeclared(symptom: DependencyUndeclared, words: Words) -> Wording:
    found, package, provider = symptom.found, symptom.cause.package, symptom.found.provider
    assert package
    files, libraries = (list(dict.fromkeys(column)) for column in zip(*found.needs, strict=True))
    names = listed([*map(library_name, libraries)])
    where = "run requirements" if package.manager == "conda" else "dependencies"
    return Wording(
        [
            f"{package.name} uses {provider.name}, but does not list it as a dependency",
            f"{words.files(files, 'need')} {names} of {provider}.",
            "Another dependency may install it, but in any version, and may stop doing so."
            if found.may_arrive
            else f"Installing {package.name} alone does not install it.",
        ],
        f"add {provider.name} to its {where}",
        [*roles(libraries, "is needed"), *roles(files[1:], "also needs it")],
    )


@describe.register
def _unused(symptom: DependencyUnused, words: Words) -> Wording:
    found, package, linkers = symptom.found, symptom.cause.package, symptom.found.linked_by
    assert package
    name = found.dependency.name
    fix = f"drop {name} from its requirements, unless it is loaded or run some other way"
    return Wording(
        [
            f"{package.name} requires {name}, and does not seem to use it",
            f"None of its files takes a symbol from {words.files(found.libraries)}.",
            f"{words.files(linkers, 'link')} it anyway." if linkers else None,
        ],
        f"link with -Wl,--as-needed, then {fix}" if linkers else fix,
        roles(found.libraries, "is not used"),
    )


@describe.register
def _leaked(symptom: SymbolsLeaked, words: Words) -> Wording:
    lead, others = symptom.leaks[0], [leak.file for leak in symptom.leaks[1:]]
    return Wording(
        [
            f"{words.who(lead.file)} exports its own copy of {lead.project}",
            f"{words.file(lead.file)} exports {count(len(lead.symbols), 'symbol')} of it:",
            *symbol_lines(lead.symbols),
            f"The same goes for {words.files(others)}." if others else None,
            "If a process has another copy too, the code of the two can get mixed up.",
        ],
        "link with `-Wl,--exclude-libs,ALL`, or with a version script that exports only your own "
        "symbols",
        roles(others, "exports it too"),
    )
