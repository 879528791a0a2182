"""Which of a file's top-level statements an import has to run.

Imports always run, and so does a statement that holds one or mentions a loading call. A statement
that calls something runs if the callee leads to a load. The file alone can tell that only for its
own definitions, so for the rest the outline lists *leads*: the dotted names in other modules that
the statement uses. All other statements wait until a name that they bind is read.
"""

import builtins
import re
from typing import Literal, NamedTuple

from symgraph.runtime.python.reading.text import (
    Text,
    code_only,
    inner_imports,
    is_compound,
    read_import,
)

_LOADING_WORDS = (
    *("DLL", "dll", "dlopen", "LoadLibrary", "load_library"),
    *("import_module", "__import__", "module_from_spec", "load_dynamic", ".load_module"),
)
_IMPORT_STATE = re.compile(r"sys\.(?:path\b|modules\[)|__path__|addsitedir")
_NEVER_ON_IMPORT = re.compile(r"if (?:(?:\w+\.)?TYPE_CHECKING|__name__ == .__main__.):")
_OTHERWISE = re.compile(r"\nel(?:se|if)\b")
_CALLED = re.compile(r"(?<![\w.])[^\W\d][\w.]*+(?=\()")
_ATTRIBUTE_TARGET = re.compile(r"\w++\.\w++\.[\w.]++(?= =)")
_OWN_MEMBER = re.compile(r"\b(?:self|cls)\.(\w+)")
_QUOTED_NAME = re.compile(r"""["'](\w+)["']""")
_BUILTINS = frozenset(dir(builtins))
_PASSIVE = ("def ", "class ", "@", '"', "'", "#", 'r"', "async ", "del ")
_MAX_DEPTH = 4
_MAX_LEADS = 24
_MAX_STARS = 3
# A long simple statement is a table or a text, and any call that matters comes first.
_SIMPLE_PREFIX = 300

Leads = Literal[True] | list[str]
"""True if the code itself loads or imports. Else dotted names, relative ones with leading dots."""


class Outline(NamedTuple):
    """What a file says, as plain data."""

    starts: list[int]
    steps: list[tuple[int, int, str, list[str] | Leads | None]]
    """(statement, line, module, names) for an import; (statement, line, "", leads) otherwise."""
    exported: list[str]
    """The names in `__all__`."""
    leads: dict[str, Leads]
    """The leads of those of its definitions that other code has asked about so far."""


def mentions_load(code: str) -> bool:
    return any(map(code.__contains__, _LOADING_WORDS))


def make_outline(text: Text, imports_only: bool) -> Outline:
    """With `imports_only`, calls are taken to load nothing."""
    outline = Outline(text.starts, [], [], {})
    source, line, counted = text.text, 1, 0
    for index, start in enumerate(text.starts[:-1]):
        if source.startswith(_PASSIVE, start):
            continue
        imports, end = read_import(source, start)
        if imports and not source.startswith(";", end):
            line, counted = line + source.count("\n", counted, start), start
            for module, pairs, _ in imports:
                outline.steps.append(
                    (index, line, module, [a for a, _ in pairs] if pairs else None)
                )
            continue
        statement = text.statement(index)
        if statement.startswith("__all__"):
            outline.exported.extend(_QUOTED_NAME.findall(statement))
        elif leads := bool(imports) or _statement_leads(text, outline, statement, imports_only):
            line, counted = line + source.count("\n", counted, start), start
            outline.steps.append((index, line, "", leads))
    return outline


def name_leads(text: Text, outline: Outline, name: str, depth: int = 0) -> Leads:
    """Where using the dotted `name`, as this file spells it, may lead."""
    if name not in outline.leads:
        if depth > _MAX_DEPTH:
            return []
        outline.leads[name] = []  # ends recursion
        outline.leads[name] = _name_leads(text, outline, name, depth)
    return outline.leads[name]


def _statement_leads(text: Text, outline: Outline, statement: str, imports_only: bool) -> Leads:
    if is_compound(statement):
        if _NEVER_ON_IMPORT.match(statement) and not _OTHERWISE.search(statement):
            return []
        code = code_only(statement)
        if "import" in code and any(inner_imports(code)):
            return True
    elif "(" in statement or "." in statement or "__path__" in statement:
        code = code_only(statement[:_SIMPLE_PREFIX])
    else:
        return []
    if imports_only:
        return []
    if mentions_load(code) or _IMPORT_STATE.search(code):
        return True
    names = _CALLED.findall(code)
    if target := _ATTRIBUTE_TARGET.match(code):  # reading `a.b` may be what loads a library
        names.append(target[0])
    return _all_leads(text, outline, names, 0)


def _all_leads(text: Text, outline: Outline, names: list[str], depth: int) -> Leads:
    found: list[str] = []
    for name in dict.fromkeys(names):
        if name not in _BUILTINS:
            leads = name_leads(text, outline, name, depth)
            if leads is True:
                return True
            found += leads
    return list(dict.fromkeys(found))[:_MAX_LEADS]


def _name_leads(text: Text, outline: Outline, name: str, depth: int) -> Leads:
    head, dot, rest = name.partition(".")
    found: list[str] = []
    stars = text.binders.get("*", [])
    for index in text.binders.get(head) or (stars if len(stars) <= _MAX_STARS else ()):
        origins = _origins(text, index, head)
        if origins:
            found += [origin + dot + rest for origin in origins]
            continue
        leads = _definition_leads(text, outline, text.statement(index), head, rest, depth)
        if leads is True:
            return True
        found += leads
    return True if any(map(mentions_load, found)) else found[:_MAX_LEADS]


def _origins(text: Text, index: int, name: str) -> list[str]:
    """The dotted names from which the imports of a statement may bind `name`."""
    origins = []
    for module, pairs, alias in text.imports(index):
        if pairs:
            prefix = module if module.endswith(".") else f"{module}."
            origins += [prefix + (name if a == "*" else a) for a, b in pairs if b in (name, "*")]
        elif name == (alias or module.partition(".")[0]):
            origins.append(module if alias else name)
    return origins


def _definition_leads(
    text: Text, outline: Outline, statement: str, name: str, members: str, depth: int
) -> Leads:
    if is_compound(statement):
        statement = _block(statement, name) or statement
    member = members.partition(".")[0]
    if statement.startswith("class "):
        if not mentions_load(statement):
            return []
        return True if _methods_load(statement, member) else []
    if not statement.startswith("def "):
        # An object: its members are those of whatever made it.
        makers = _CALLED.findall(code_only(statement[:_SIMPLE_PREFIX]))[:1]
        return _all_leads(text, outline, [f"{m}.{member}" for m in makers if member], depth + 1)
    code = code_only(statement)
    if mentions_load(code) or (depth == 0 and "import" in code and any(inner_imports(code))):
        return True
    return _all_leads(text, outline, _CALLED.findall(code.partition(":")[2]), depth + 1)


def _methods_load(statement: str, member: str) -> bool:
    """Whether making an instance of a class, or using `member`, reaches a loading call."""
    if member:
        queue = [member if _block(statement, member) else "__getattr__"]
    else:
        queue = ["__init__", "__new__", "__enter__"]
    for name in queue:
        code = code_only(_block(statement, name))
        if mentions_load(code):
            return True
        queue += [used for used in dict.fromkeys(_OWN_MEMBER.findall(code)) if used not in queue]
    return False


def _block(statement: str, name: str) -> str:
    """The definition of `name` nested in a statement, or nothing."""
    pattern = rf"\n([ \t]++)((?:def|class) {re.escape(name)}\b.*(?:\n(?:\1[ \t)].*|[ \t]*$))*+)"
    match = re.search(pattern, statement, re.M) if f" {name}" in statement else None
    return match[2] if match else ""
