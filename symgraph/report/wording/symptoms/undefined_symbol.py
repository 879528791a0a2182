from symgraph.binary.demangle import demangle
from symgraph.faults.causes.string_abi import StringAbi
from symgraph.faults.near_misses import Difference
from symgraph.faults.symptoms.undefined_symbol import SymbolsUndefined, is_named_for
from symgraph.faults.words import Wording, Words, describe, roles, symbol_lines
from symgraph.model.text import count, dotted


@describe.register
def _(symptom: SymbolsUndefined, words: Words) -> Wording:
    files, providers, cause = symptom.files, symptom.providers, symptom.cause
    who, python = words.who(files[0]), words.environment.python
    whom = words.who(providers[0]) if providers else None
    lacks, fix = "nothing loaded provides", None
    if providers:
        owner = words.owner(providers[0])
        lacks = f"{owner if owner and providers[1:] else words.file(providers[0])} lacks"
    if cause.kind == "plugin" and words.is_logged:
        headline = f"{who} needs symbols that nothing provides"
        fix = "if it is a plugin, load it only in the program that it was built for"
    elif cause.kind == "plugin":
        headline = f"{who} has files that cannot be loaded by themselves"
        fix = "none if it is a plugin, since the program that loads it supplies the symbols"
    elif cause.kind == "other-python" and python and is_named_for(files[0], python):
        headline = f"{who} does not work with Python {dotted(python.version)}"
        if cause.package:
            fix = words.by("try a newer release", cause.actions[0])
    elif cause.kind == "other-python" and python:
        headline = f"{who} was built for another Python"
        fix = words.by(f"install a build made for Python {dotted(python.version)}", *cause.actions)
    elif whom is None:
        headline = f"{who} needs symbols that nothing provides"
    elif isinstance(cause, StringAbi):
        headline = f"{who} and {whom} were built with different std::string ABIs"
    elif who == whom:
        headline = f"{who}'s own files do not match"
    else:
        headline = f"{who} was built against another {whom}"
    return Wording(
        [
            headline,
            f"{words.files(files, 'need')} {count(len(symptom.symbols), 'symbol')} that {lacks}:",
            *symbol_lines(symptom.symbols),
            *_instead(symptom),
        ],
        fix,
        [*roles(providers, "should provide the symbols"), *roles(files[1:], "also lacks symbols")],
        closing=[words.effect(symptom.failed[0])],
    )


def _instead(symptom: SymbolsUndefined) -> list[str]:
    miss = symptom.near_miss
    if miss is None or isinstance(symptom.cause, StringAbi):
        return []
    if miss.difference is Difference.VERSION:
        return [f"It has {demangle(miss.name)} under another version: {miss.version or 'none'}."]
    return ["It has another signature:", f"  {demangle(miss.name)}"]
