"""Small pieces of wording that every layer needs."""

import re
from collections.abc import Sequence

from symgraph.model.secrets import masked


def printable(text: str) -> str:
    """`text` as one plain line: secrets are masked, and control characters are spelled out."""
    text = masked(text)
    return text if text.isprintable() else "".join(map(_spelled, text))


def count(number: int, noun: str, plural: str | None = None) -> str:
    """ "1 file", "2,000 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 3) -> str:
    """ "a", "a and b", "a, b, c and 4 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else [*items]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def from_site_folder(path: str) -> str:
    """A path from the `site-packages` in it, as people say it, or else the whole path."""
    return re.sub(r"^.*?/(?:site|dist)-packages/", "", path)


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def version_key(text: str) -> tuple[int, ...]:
    """The numbers in a version such as `GLIBCXX_3.4.30`, for sorting."""
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", text))


def _spelled(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) & 0xFF:02x}"
    return character.encode("unicode_escape").decode()
