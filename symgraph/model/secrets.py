"""Keeps secrets out of all that symgraph writes, since people post that in public.

`masked` is the only filter. Text for people reaches it through `printable`, and JSON through
`masked_data`. It recognises a secret by its position, as in a URL, by its shape, or because `learn`
has seen the same text in such a position in the variables or the arguments.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from symgraph.model.known import read_table

HIDDEN = "***"
_SHORTEST_SECRET = 8

# A URL that was taken for a path has lost a slash, and one in a list of folders its scheme.
_URL = re.compile(
    r"(?:(?<=\w)://|(?:(?<=http)|(?<=https)):/|(?<!\S)//(?=[^/\s]*[.:@]))(?P<rest>[^\s\"<>`]+)"
)
_WORDS = r"(?:[A-Za-z][a-z]{0,15}+\d{0,4}+|\d{1,4}+)(?:[_.+-](?:[a-z]{1,16}+\d{0,4}+|\d{1,4}+))*+"
"""A name that a person made up, such as python3.11 or my-project, and no generated token."""
_IN_URL = tuple(
    map(
        re.compile,
        (
            # A password may hold a bare / or @. A port is not a password, and git@ is not a login.
            r"^(?!git@[^@/]*(?:/|$))(?P<secret>[^/:]*:(?!\d+(?:/|$)).*(?=@)|[^/]+(?=@))",
            # conda's token. But /t/torch is a page of an index that is sorted by first letter.
            rf"/t/(?!(?=t){_WORDS}(?:/|$))(?P<secret>[^/]+)(?=/|$)",
            # Private indexes and webhooks have a token for a folder. A digest has no capitals.
            r"(?<=[^/]/)(?=[^\W_]*[A-Z])(?=[^\W_]*\d[A-Za-z])(?P<secret>[^\W_]{16,})(?=/|$)",
            r"(?:[?&;]|#(?!(?:sha\d+|md5|egg|subdirectory)=))[\w.%-]+=(?P<secret>[^&#']*[^&#'.,:)])",
        ),
    )
)
_SECRET_NAME = (
    r"(?:(?:PASSWORD|SECRET|TOKEN)(?:_[A-Z\d]{1,20}){1,3}|(?:SECRET|_KEY)S|(?i:signature(?==))"
    r"|(?i:pass(?:word|wd|phrase)|secret|token|credentials?|cookie|webhook(?:_url)?"
    r"|(?:api|access|secret|private|account)key|(?<=\w[_-])(?:key|pass|pwd|pat|auth|dsn)"
    r"|(?<=;)pwd|(?<=--)(?:key|pass|pwd|auth)))"
)
_VALUE = r"""(?P<secret>(?<=")[^"\n]+|(?<=')[^'\n]+|[^\s"'`]+)"""
# As in `tiktoken=0.5` or `tiktoken==0.5`, which name a release.
_NO_VERSION = r"(?!=|(?:\d+\.\d+[\w.*]{0,12}|\d{1,3})(?:[\s=,'\"`]|$))"
# After a colon, a plain word or a file is the rest of a sentence: "passwd: error while loading".
_NO_WORD = r"(?![A-Z]?[a-z]+\b(?![@!#$%+-])|[./(<]|\w*Error\b|\S*\.(?:so|dylib|dll)\b)"
_TOKEN_STARTS = r"gh[pousr]_|github_pat_|glpat-|hf_|pypi-Ag|sk-|xox[a-z]-|A[KS]IA|eyJ"
_IN_TEXT = tuple(
    map(
        re.compile,
        (
            rf"{_SECRET_NAME}(?:[\"']\])?(?:=| = ){_NO_VERSION}[\"']?{_VALUE}",
            rf"{_SECRET_NAME}(?:[\"']: ?[\"']|: [\"']|(?: ?: |(?<=(?i:word)):){_NO_WORD}){_VALUE}",
            # conda's errors quote its URL without the host.
            r"(?:url: |\.(?:org|com|io|dev))/t/(?!t[a-z\d.-]{0,20}/)(?P<secret>[\w-]+)/",
            rf"(?<![\w-])--[\w-]{{0,40}}?{_SECRET_NAME}(?:[\"'],)? [\"']?(?!-){_VALUE}",
            r"\b(?:mysql|mariadb)\w{0,9}(?: -\S{1,99}(?: \w\S{0,99})?){0,6}? -p(?P<secret>\S+)",
            r"(?<=\w:)(?P<secret>[^\s:]{1,200})@(?:tcp|unix)\(",
            rf"(?<![\w-])(?:-u|--user)[ =][\"']?(?!\d+:)[^\s:]{{1,100}}:{_VALUE}",
            rf"(?:(?i:authorization)[\"']?[:=] ?[\"']?(?:[A-Za-z]+ )?|\bBearer ){_VALUE}",
            r"(?<![\w./-])(?P<secret>gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
            r"|hf_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|xox[a-z]-[\w-]{20,}"
            rf"|sk-(?!{_WORDS}(?![\w-]))[\w-]{{20,}}"
            r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        ),
    )
)
_SETTING = re.compile(
    r"(?<!\S)(?:-e ?|--setenv[ =])(?P<quote>')?(?P<name>\w+)=(?P<secret>(?(quote)[^']+|[^\s`]+))"
)
# Most texts are paths and symbols. These two tests are much quicker than the patterns.
_HAS_PLACE = re.compile(r"[:/]/|/t/|=|: |[\"'dD]:|--|-u | -p|@tcp|@unix|Bearer |ation:")
_HAS_SHAPE = re.compile(_TOKEN_STARTS)
_HARMLESS = re.compile(r"[A-Z]?[a-z]*|[\d.]*")
_ONLY_IMPORTS = re.compile(r"import [\w.]+(?:, [\w.]+)*|library\([\w.]+\)")
_LIKE_A_NAME = re.compile(rf"(?:/|{_WORDS}(?=/|$))+")
_BEFORE_A_PASSWORD = re.compile(r"(?i:pass\w*|pwd|secret|token)\W{1,4}$|\S:$")
_BEFORE_A_FOLDERS_END = re.compile(r"(?<!\S)(?!\S*:/)\S*/[\w.-]+=$")

_learnt: list[str] = []


def masked(text: str) -> str:
    """`text` with *** in place of each login, password and token."""
    for secret in _learnt:
        if secret in text:
            # A weak password is often the project's name, and so a folder's too.
            whole_word = r"(?<![/\\\w.-]){}(?![/\\\w-]|\.\w)"
            form = whole_word if _LIKE_A_NAME.fullmatch(secret) else "{}"
            text = re.sub(form.format(re.escape(secret)), HIDDEN, text)
    if not (_HAS_PLACE.search(text) or _HAS_SHAPE.search(text)):
        return text
    return _hide_spans(text, _spans(text))


def masked_data(data: Any, as_dict: Callable[[Any], Mapping[str, Any]] = vars) -> Any:
    """For JSON: plain dicts and lists, with every string masked. `as_dict` opens other objects."""
    if isinstance(data, str):
        return masked(data)
    if data is None or isinstance(data, int | float):
        return data
    if isinstance(data, list | tuple):
        return [masked_data(item, as_dict) for item in data]
    members = data if isinstance(data, Mapping) else as_dict(data)
    return {key: masked_data(value, as_dict) for key, value in members.items()}


def learn(texts: Iterable[str]) -> None:
    """From now on, mask the secrets in `texts` wherever else they turn up."""
    found = set()
    for text in texts:
        for start, end in _spans(text, settings=False):
            value = text[start:end]
            # CACHE_KEY=linux-64 and ?arch=x86_64 are hidden where they stand, and only there.
            is_name = _LIKE_A_NAME.fullmatch(value)
            if not is_name or (value[0] != "/" and _BEFORE_A_PASSWORD.search(_before(text, start))):
                found |= {value, value.partition(":")[2]}
    _remember(found)


def learn_arguments(arguments: Iterable[str]) -> None:
    """Learn another program's arguments, as it may print them.

    Any but a plain name may be secret.
    """
    values = (word.partition("=")[2] or word for word in arguments if not word.startswith("/"))
    unknown = (each for each in values if not (each.startswith("-") or os.path.exists(each)))
    unknown = (each for each in unknown if not _ONLY_IMPORTS.fullmatch(each))  # findings say that
    _remember(each for each in unknown if not _LIKE_A_NAME.fullmatch(each) and ".so" not in each)


def _remember(values: Iterable[str]) -> None:
    _learnt[:] = sorted({*_learnt, *filter(_could_be_secret, values)}, key=len, reverse=True)


def learn_variables(variables: Mapping[str, str]) -> None:
    learn(f'{name}="{value}"' for name, value in variables.items())


def shown_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables, with all values hidden except those of variables that affect loading."""
    return {
        name: value if name in _loading_variables() else HIDDEN for name, value in variables.items()
    }


def without_values(text: str, variables: Mapping[str, str], read: Iterable[str]) -> str:
    """Hide variables' values in a message built by scanned code, even parts of those it `read`."""
    hidden = {
        n: v for n, v in variables.items() if n not in _loading_variables() and not _is_path(v)
    }
    pieces = set(filter(_could_be_secret, hidden.values()))
    for value in filter(None, map(hidden.get, read)):
        value = value.rpartition("://")[2]
        size = max(min(len(value), _SHORTEST_SECRET), _SHORTEST_SECRET // 2)
        pieces.update(value[start : start + size] for start in range(len(value) - size + 1))
    present = (piece for piece in pieces if piece.lower() in text.lower())
    matches = (m for piece in present for m in re.finditer(re.escape(piece), text, re.IGNORECASE))
    return _hide_spans(text, (match.span() for match in matches))


def _spans(text: str, settings: bool = True) -> Iterator[tuple[int, int]]:
    for url in _URL.finditer(text):
        start = url.start("rest")
        for found in (each for pattern in _IN_URL for each in pattern.finditer(url["rest"])):
            yield start + found.start("secret"), start + found.end("secret")
    for found in (each for pattern in _IN_TEXT for each in pattern.finditer(text)):
        # As in /runs/sort_key=3/env
        if not _BEFORE_A_FOLDERS_END.search(_before(text, found.start("secret"))):
            yield found.span("secret")
    for setting in _SETTING.finditer(text) if settings else ():
        if setting["name"] not in _loading_variables():
            yield setting.span("secret")


def _before(text: str, place: int) -> str:
    return text[max(place - 200, 0) : place]


def _hide_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _could_be_secret(text: str) -> bool:
    """False for a plain word or a path.

    Masking one everywhere would spoil the report, and so reveal it.
    """
    return len(text) >= _SHORTEST_SECRET and not (_HARMLESS.fullmatch(text) or _is_path(text))


def _is_path(text: str) -> bool:
    return text.startswith("/") and not text.startswith(("//", "/\\")) and os.path.exists(text)


@cache
def _loading_variables() -> frozenset[str]:
    groups = read_table(__package__, "shown_variables.toml")["variables"]
    return frozenset(name for group in groups for name in group["names"])
