"""Which of a file's top-level statements an import has to run.

Plain imports always run. Any other statement runs only if it may lead to a load or an import, and
otherwise waits until a name that it binds is read. A file alone cannot always tell which, so the
outline gives each statement its *leads*. A lead is one of:

    LOADS            the code mentions a call of the loader
    IMPORTS          it imports by a call, or changes how imports are done
    IMPORTS + name   it holds an import of this dotted name
    FAR + name       the same, but deep in a long function, so it counts only for an extension
    name             it uses this name of another module, whose own leads apply
    INDIRECT + name  a function that it calls uses that name

Relative names keep their leading dots.
"""

import builtins
import re
from typing import Any, NamedTuple

from symgraph.runtime.python.reading.text import (
    Imported,
    Text,
    code_only,
    inner_imports,
    is_compound,
)

LOADS, IMPORTS, FAR, INDIRECT = "!", "?", "~", "("

_DLL_WORDS = re.compile(r"(?:C|Py|Win|Ole)DLL\b|(?:c|py|win|ole)dll\b|add_dll_directory")
_IMPORTING_WORDS = (
    "import_module",
    "__import__",
    "module_from_spec",
    "load_dynamic",
    "load_module",
)
_IMPORT_STATE = re.compile(r"sys\.(?:path\b|modules\[[^\n]*\] =)|__path__|addsitedir")
_NEVER_ON_IMPORT = re.compile(r"if (?:(?:\w+\.)?TYPE_CHECKING|__name__ == .__main__.):")
_OTHERWISE = re.compile(r"\nel(?:se|if)\b")
# For code that is reversed: `re` finds a bracket much faster than it tries every word.
_CALLED_BACKWARDS = re.compile(r"\(([\w.]*[A-Za-z_])")
_ATTRIBUTE_TARGET = re.compile(r"\w++\.\w++\.[\w.]++(?= =)")
_OWN_MEMBER = re.compile(r"\b(?:self|cls)\.(\w+)")
_QUOTED_NAME = re.compile(r"""["'](\w+)["']""")
_BUILTINS = frozenset(dir(builtins))
_PASSIVE = ("def ", "@", '"', "'", "#", 'r"', "async ", "del ")
_MAX_DEPTH = 30  # Chains of calls within one file of a large environment reach 7.
_MAX_USES = 24
_MAX_STARS = 3
_SHORT_FUNCTION = 800
# A long simple statement is a table or a text, and any call that matters comes first.
_SIMPLE_PREFIX = 300


class Outline(NamedTuple):
    """What a file says, as plain data."""

    starts: list[int]
    steps: list[tuple[int, int, str, list[str]]]
    """(statement, line, module, names) for an import; (statement, line, "", leads) otherwise."""
    exported: list[str]
    """The names in `__all__`."""
    leads: dict[str, list[str]]
    """The leads of those of its names that have been asked about so far."""
    answers: dict[str, Any]
    """What else has been asked of the text so far."""

    @property
    def size(self) -> int:
        """Grows with all that is added to it."""
        return 1 + len(self.leads) + len(self.answers)


def mentions_load(code: str) -> bool:
    if ("DLL" in code or "dll" in code) and _DLL_WORDS.search(code):
        return True
    return "dlopen" in code or "LoadLibrary" in code or "load_library" in code


def make_outline(text: Text, imports_only: bool) -> Outline:
    """With `imports_only`, calls are taken to load nothing."""
    outline = Outline(text.starts, [], [], {}, {})
    source, line, counted = text.text, 1, 0
    for index, start in enumerate(text.starts[:-1]):
        if source.startswith(_PASSIVE, start):
            continue
        if imports := text.plain_import(index):
            line, counted = line + source.count("\n", counted, start), start
            for module, pairs, _ in imports:
                outline.steps.append((index, line, module, [name for name, _ in pairs]))
            continue
        statement = text.statement(index)
        if statement.startswith("__all__"):
            outline.exported.extend(_QUOTED_NAME.findall(statement))
        elif leads := _statement_leads(text, outline, statement, imports_only):
            line, counted = line + source.count("\n", counted, start), start
            outline.steps.append((index, line, "", leads))
    return outline


def imports_among(leads: list[str]) -> list[str]:
    """The dotted names that some leads import."""
    return [lead[1:] for lead in leads if lead[0] == IMPORTS and lead != IMPORTS]


def name_leads(text: Text, outline: Outline, name: str, depth: int = 0) -> list[str]:
    """Where using the dotted `name`, as this file spells it, may lead."""
    if name not in outline.leads:
        if depth > _MAX_DEPTH:
            return []
        outline.leads[name] = []  # ends recursion
        outline.leads[name] = _name_leads(text, outline, name, depth)
    return outline.leads[name]


def _statement_leads(text: Text, outline: Outline, statement: str, imports_only: bool) -> list[str]:
    if is_compound(statement):
        if _NEVER_ON_IMPORT.match(statement) and not _OTHERWISE.search(statement):
            return []
        code = code_only(statement)
        leads = _import_leads(code)
    elif statement.startswith("class "):  # its methods only run if they are called
        body = statement.partition("    def ")[0]
        return [LOADS] if mentions_load(body) and mentions_load(code_only(body)) else []
    elif statement.startswith(("import ", "from ")):  # with more after a semicolon
        code, leads = code_only(statement), [IMPORTS]
    elif "(" in statement or "." in statement or "__path__" in statement:
        code, leads = code_only(statement[:_SIMPLE_PREFIX]), []
    else:
        return []
    if imports_only:
        return leads
    names = _called(code)
    if target := _ATTRIBUTE_TARGET.match(code):  # reading `a.b` may be what loads a library
        names.append(target[0])
    if _IMPORT_STATE.search(code):
        leads.append(IMPORTS)
    return _trimmed(leads + _word_leads(code) + _all_leads(text, outline, names, 0))


def _called(code: str) -> list[str]:
    """The dotted names that the code calls."""
    names = " ".join(_CALLED_BACKWARDS.findall(code[::-1]))[::-1].split()
    return [name for name in dict.fromkeys(names) if name not in _BUILTINS]


def _word_leads(code: str) -> list[str]:
    if mentions_load(code):
        return [LOADS]
    return [IMPORTS] if any(map(code.__contains__, _IMPORTING_WORDS)) else []


def _import_leads(code: str, mark: str = IMPORTS) -> list[str]:
    leads = []
    for module, pairs, _ in inner_imports(code) if "import" in code else ():
        names = [_joined(module, name) for name, _ in pairs] or [module]
        leads += [IMPORTS if name.endswith("*") else mark + name for name in names]
    return leads


def _joined(module: str, name: str) -> str:
    return module + name if module.endswith(".") else f"{module}.{name}"


def _trimmed(leads: list[str]) -> list[str]:
    if len(leads) < 2:
        return leads
    if LOADS in leads:
        return [LOADS]
    unique = dict.fromkeys(leads)
    uses = [lead for lead in unique if lead[0] != IMPORTS]
    uses.sort(key=lambda lead: lead[0] == INDIRECT)
    return [lead for lead in unique if lead[0] == IMPORTS] + uses[:_MAX_USES]


def _all_leads(text: Text, outline: Outline, names: list[str], depth: int) -> list[str]:
    return [lead for name in names for lead in name_leads(text, outline, name, depth)]


def _name_leads(text: Text, outline: Outline, name: str, depth: int) -> list[str]:
    head, dot, rest = name.partition(".")
    leads: list[str] = []
    stars = text.binders.get("*", [])
    for index in text.binders.get(head) or (stars if len(stars) <= _MAX_STARS else ()):
        if text.text.startswith(f"{head}.", text.starts[index]):
            continue  # it changes the object and does not make it; generated code has thousands
        if origins := _origins(text.imports(index), head):
            leads += [origin + dot + rest for origin in origins] + _word_leads(
                f"{origins[0]}{dot}{rest}("
            )
        else:
            leads += _definition_leads(text, outline, text.statement(index), name, depth)
    return _trimmed(leads)


def _origins(imports: list[Imported], name: str) -> list[str]:
    """The dotted names from which some imports may bind `name`."""
    origins = []
    for module, pairs, alias in imports:
        if pairs:
            origins += [
                _joined(module, name if a == "*" else a) for a, b in pairs if b in (name, "*")
            ]
        elif name == (alias or module.partition(".")[0]):
            origins.append(module if alias else name)
    return origins


def _definition_leads(
    text: Text, outline: Outline, statement: str, dotted: str, depth: int
) -> list[str]:
    name, member, *_ = f"{dotted}.".split(".")
    if is_compound(statement):
        statement = _block(statement, name) or _assignment(statement, name)
    if statement.startswith("class "):
        return [LOADS] if mentions_load(statement) and _methods_load(statement, member) else []
    if not statement.startswith("def "):
        # An object, whose members are those of whatever made it.
        makers = _called(code_only(statement[:_SIMPLE_PREFIX]))[:1] if member else []
        return _all_leads(text, outline, [f"{maker}.{member}" for maker in makers], depth + 1)
    code = code_only(statement)
    leads = _word_leads(code) + _import_leads(code, FAR if len(code) > _SHORT_FUNCTION else IMPORTS)
    for lead in _all_leads(text, outline, _called(code.partition(":")[2]), depth + 1):
        if lead in (LOADS, IMPORTS) or lead[0] == INDIRECT:
            leads.append(lead)
        elif lead[0] not in (IMPORTS, FAR):
            leads.append(INDIRECT + lead)
    return leads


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
    for keyword in ("def", "class"):
        for opening in (f"{keyword} {name}(", f"{keyword} {name}:"):
            if (start := statement.find(opening)) >= 0:
                indent = start - statement.rfind("\n", 0, start) - 1
                end = re.compile(rf"\n[ \t]{{0,{indent}}}[^\s)#]").search(statement, start)
                return statement[start : end.start() if end else None]
    return ""


def _assignment(statement: str, name: str) -> str:
    """The line of a statement that assigns to `name`, or nothing."""
    return statement.partition(f" {name} = ")[2].partition("\n")[0]
