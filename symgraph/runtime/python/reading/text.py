"""A source file cut into its top-level statements, without parsing it.

Parsing every module that a large package imports takes many seconds, and nearly all of that text
is the bodies of functions that no import runs. One regular expression that knows strings and
comments finds where each top-level statement starts. A statement is parsed only when it is run.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import repeat

_STRING = "|".join(
    rf"{q}{q}{q}(?:[^{q}]++|(?<=[^\\]\\){q}|{q}(?!{q}{q}))*+{q}{q}{q}|{q}(?:[^{q}\\\n]++|\\.)*+{q}?"
    for q in "\"'"
)
_NOT_A_START = r"[\s#)\]}]|(?:else|elif|except|finally)\b"
_IN_BRACKETS = r"(?<=[,(\[{]\n)(?!(?:from|import|def|class|if|try)\b)"
# All of Latin-1 but newlines, quotes, `#` and backslashes. `re` is slower with a negated class.
_PLAIN = r"[\x00-\t\x0b-!$-&(-\[\]-\xff]*+"
_STATEMENT = re.compile(
    rf"""(?=\S){_PLAIN}(?:(?:
        \n(?:\ ++|(?={_NOT_A_START})|{_IN_BRACKETS})
      | {_STRING}
      | \#[^\n]*+(?=\n(?:{_NOT_A_START}))
      | \\.?
      | [^\x00-\xff]
    ){_PLAIN})*+(?:\#[^\n]*+)?""",
    re.DOTALL | re.VERBOSE,
)
_NOT_CODE = re.compile(rf"{_STRING}|#[^\n]*+", re.S)
_IMPORT = re.compile(
    r"(?:from[ \t]*+([\w.]++)[ \t\\\n]*+)?import\b[ \t]*+"
    r"(?:\(((?:[^)#]++|#[^\n]*+)*+)\)|((?:[^\n#;\\]++|\\\n)*+))"
)
_IMPORT_WORD = re.compile(r"import\b")
_IMPORT_OPENING = re.compile(r"(?:^|[:;])[ \t]*+((?:from[ \t]*+[\w.]++[ \t]*+)?)\Z", re.M)
# The commonest statements, which bind one name or none.
_HEAD = re.compile(r"""(?:def|class)[ \t]++(\w++)|(\w++) = [^=;\n]*+\n|[@"'#]|\w++\([^;\n]*+\n""")
_COMPOUND = re.compile(r"(?:if|try|with|for|while|match)\b")
_HOLDS_OTHERS = re.compile(rf"{_COMPOUND.pattern}|[^\n#;]*+;")
_TARGETS = re.compile(r"\(?(\w++(?:[ \t]*+,[ \t]*+\w++|[ \t]*+=[ \t]*+\w++(?=[ \t]*+=[^=]))*+)")
_INNER_TARGETS = re.compile(
    r"[\n:;][ \t]*+(?:(?:def|class|for)[ \t]++(\w++)"
    r"|(\w++(?:,[ \t]*+\w++)*+)(?=[ \t]*+[-+|]?=|:[^\n=]++=|\[|\.(?:append|extend|insert|update)))"
)
_WORD = re.compile(r"\w+")
_MAX_JOINED = 5000

Imported = tuple[str, list[tuple[str, str]], str]
"""The module as written; the (name, alias) pairs of a `from`; the alias of a plain `import`."""


def statement_starts(text: str) -> list[int]:
    """The offset of each top-level statement, and then the length of the text."""
    return [*(match.start() for match in _STATEMENT.finditer(text)), len(text)]


def code_only(text: str) -> str:
    """The text without its strings and comments."""
    return _NOT_CODE.sub("", text)


def is_compound(statement: str) -> bool:
    return _COMPOUND.match(statement) is not None


def read_import(text: str, offset: int) -> tuple[list[Imported], int]:
    """What the import statement at `offset` names, if there is one, and where it ends."""
    match = _IMPORT.match(text, offset)
    if match is None:
        return [], offset
    return _imported(match[1], match[2] or match[3] or ""), match.end()


@lru_cache(4096)  # two in three import statements have been seen before
def _imported(module: str | None, listed: str) -> list[Imported]:
    if "#" in listed or "\\" in listed:
        listed = code_only(listed).replace("\\", " ")
    items = [words for item in listed.split(",") if (words := item.split())]
    if module:
        return [(module, [(words[0], words[-1]) for words in items], "")]
    return [(words[0], [], words[-1] if words[1:] else "") for words in items]


def inner_imports(code: str) -> Iterator[Imported]:
    """The imports anywhere within a statement."""
    for word in _IMPORT_WORD.finditer(code):
        line = code.rfind("\n", 0, word.start()) + 1
        if opening := _IMPORT_OPENING.search(code, line, word.start()):
            yield from read_import(code, opening.start(1))[0]


class Text:
    """Top-level statements by number, and the names that each may bind or change."""

    def __init__(self, text: str, starts: list[int]) -> None:
        self.text = text
        self.starts = starts
        self._plain_imports: dict[int, list[Imported]] = {}
        self._inner_imports: dict[int, list[Imported]] = {}

    def statement(self, index: int) -> str:
        return self.text[self.starts[index] : self.starts[index + 1]]

    def parse(self, index: int) -> tuple[int, str, list[ast.stmt] | None]:
        """The first line, the code and the parse of a statement with its decorators."""
        first = index
        while first and self.text[self.starts[first - 1]] == "@":
            first -= 1
        start = self.starts[first]
        line = self.text.count("\n", 0, start) + 1
        code = self.text[start : self.starts[index + 1]]
        if (body := parse(code, line)) is None:
            code = self.text[start : self._closing(index)]
            body = parse(code, line)
        return line, code, body

    @cached_property
    def binders(self) -> dict[str, list[int]]:
        """For each name, the statements that may bind or change it. `*` has the star imports."""
        binders: dict[str, list[int]] = {}
        for index, head in enumerate(map(_HEAD.match, repeat(self.text), self.starts[:-1])):
            if head is None:
                for name in self._bound(index):
                    binders.setdefault(name, []).append(index)
            elif head.lastindex:
                binders.setdefault(head[head.lastindex], []).append(index)
        return binders

    def plain_import(self, index: int) -> list[Imported]:
        """What a statement imports, if it does nothing else."""
        if index not in self._plain_imports:
            imports, end = read_import(self.text, self.starts[index])
            self._plain_imports[index] = [] if self.text.startswith(";", end) else imports
        return self._plain_imports[index]

    def imports(self, index: int) -> list[Imported]:
        """The imports that a statement is or holds. Those of a definition are its own."""
        if imports := self.plain_import(index):
            return imports
        if not _HOLDS_OTHERS.match(self.text, self.starts[index]):
            return []
        if index not in self._inner_imports:
            self._inner_imports[index] = list(inner_imports(self.statement(index)))
        return self._inner_imports[index]

    def _bound(self, index: int) -> Iterable[str]:
        names: list[str] = []
        for module, pairs, alias in self.imports(index):
            names += [b for _, b in pairs] if pairs else [alias or module.partition(".")[0]]
        if self._plain_imports.get(index):
            return names
        start, end = self.starts[index : index + 2]
        if _HOLDS_OTHERS.match(self.text, start):
            for defined, assigned in _INNER_TARGETS.findall(self.text, start, end):
                names += _WORD.findall(defined or assigned)
        targets = _TARGETS.match(self.text, start)
        if targets and not self.text.startswith("(", targets.end()):
            names += _WORD.findall(targets[1])
        return set(names)

    def _closing(self, index: int) -> int:
        """The end of a statement whose brackets hold lines that start at the margin."""
        depth = 0
        last = index
        for last in range(index, min(index + _MAX_JOINED, len(self.starts) - 1)):
            code = code_only(self.statement(last))
            depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            if depth <= 0:
                break
        return self.starts[last + 1]


def parse(source: str, line: int = 1) -> list[ast.stmt] | None:
    """The statements of `source`, which starts at `line`. None if this Python cannot parse it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            encodable = source if source.isascii() else source.encode(errors="replace").decode()
            return ast.parse("\n" * (line - 1) + encodable).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
