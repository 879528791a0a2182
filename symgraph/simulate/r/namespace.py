"""The directives of an R package's NAMESPACE file that make R load something."""

import re
from typing import NamedTuple

_STRING_OR_COMMENT = re.compile(r"""#.*|(["'`])((?:\\.|(?!\1)[^\\])*)\1?""")
_PUNCTUATION = re.compile(r"[(){},=]")
_TOKEN = re.compile(r"[\w.]+|[(){}]")
_ARGUMENTS = re.compile(r"\s*\(([^()]*)")
_IMPORTS_FROM_ONE = ("importFrom", "importClassesFrom", "importMethodsFrom")


class Namespace(NamedTuple):
    imports: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    """What `useDynLib` names, without the suffix."""
    optional: tuple[str, ...] = ()
    """The libraries that are loaded only inside an `if`."""


def parse_namespace(text: str) -> Namespace:
    text = _STRING_OR_COMMENT.sub(lambda found: _PUNCTUATION.sub("", found[2] or ""), text)
    imports, libraries, certain = [], [], set()
    depth, previous = 0, ""
    for token in _TOKEN.finditer(text):
        word = token[0]
        if call := _ARGUMENTS.match(text, token.end()):
            arguments = [argument.strip() for argument in call[1].split(",")]
            if word == "import":
                imports += [name for name in arguments if name and "=" not in name]
            elif word in _IMPORTS_FROM_ONE:
                imports.append(arguments[0])
            elif word == "useDynLib":
                libraries.append(arguments[0].rpartition("=")[2].strip())
                if depth == 0 and previous not in ("if", "else"):
                    certain.add(libraries[-1])
        if depth == 0 and word != "(":
            previous = word
        depth += (word in ("(", "{")) - (word in (")", "}"))
    optional = (name for name in libraries if name not in certain)
    return Namespace(*(tuple(dict.fromkeys(names)) for names in (imports, libraries, optional)))
