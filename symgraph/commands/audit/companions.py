"""What the user named: archives, folders of them, and requirements."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from symgraph.environment.records import canonical
from symgraph.model.errors import SymgraphError
from symgraph.model.groups import grouped
from symgraph.model.text import printable

_SUFFIXES = (".whl", ".conda", ".tar.bz2")
_SPEC = re.compile(r"([\w.-]+::)?[A-Za-z0-9_][\w.-]*($|[\s<>=!~\[][^/\\]*$)")


@dataclass(frozen=True)
class Companions:
    """What `--with` names."""

    files: tuple[str, ...] = ()
    """The files of packages for which only one file was named."""
    alternatives: tuple[tuple[str, ...], ...] = ()
    """For a package with several files, those files."""
    specs: tuple[str, ...] = ()


def read_companions(companions: Sequence[str]) -> Companions:
    specs = [each for each in dict.fromkeys(companions) if is_spec(each)]
    paths = archives_in([each for each in companions if each not in specs])
    packages = grouped(paths, _package_name)
    return Companions(
        tuple(same[0] for same in packages if not same[1:]),
        tuple(tuple(same) for same in packages if same[1:]),
        tuple(specs),
    )


def is_spec(text: str) -> bool:
    """A bare name is a requirement even beside a folder of that name, which is `./name`."""
    return not text.endswith(_SUFFIXES) and not os.path.isfile(text) and bool(_SPEC.match(text))


def archives_in(paths: Sequence[str]) -> list[str]:
    """A folder stands for every archive in it, at any depth."""

    def refuse(error: OSError) -> None:
        raise SymgraphError(printable(f"{error.filename}: cannot be read: {error.strerror}"))

    found = []
    for path in paths:
        walk = os.walk(path, onerror=refuse) if os.path.isdir(path) else ()
        inside = [os.path.join(top, n) for top, _, names in walk for n in names if _is_archive(n)]
        if os.path.isdir(path) and not inside:
            raise SymgraphError(printable(f"{path}: holds no .whl, .conda or .tar.bz2 file"))
        found += sorted(inside) or [path]
    return list(dict.fromkeys(found))


def _is_archive(name: str) -> bool:
    """macOS writes a `._` file beside each one that it copies to another kind of disk."""
    return name.endswith(_SUFFIXES) and not name.startswith("._")


def _package_name(path: str) -> str:
    name = os.path.basename(path)
    return canonical(name.partition("-")[0] if name.endswith(".whl") else name.rsplit("-", 2)[0])
