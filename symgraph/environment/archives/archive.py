"""The metadata of an unpacked archive."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.metadata import parse_email
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from symgraph.environment.archives.platforms import Platform, System, platforms_of
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.unpack import Contents, unpack
from symgraph.environment.conda import parse_requirement
from symgraph.model.package import Package
from symgraph.model.text import dotted, version_key

METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
"""Matches only the wheel's own METADATA. Vendored packages have theirs in subfolders."""
_INTERPRETER = re.compile(r"[a-z]{2}(3)([0-9]{1,2})")
_CONDA_SITE = re.compile(r"lib/python(3)\.([0-9]{1,2})(t?)/site-packages/")
_CONDA_ABI = re.compile(r"python_abi (3)\.([0-9]{1,2})\S*(?: \S*?(t?))?$")
_VIRTUAL_PACKAGES = {System.GLIBC: "__glibc", System.MACOS: "__osx"}
_LOWER_BOUND = re.compile(r"(?:^|,)\s*[>=~]=?([0-9.]+)")
# A real build prefix is longer. Replacing a short text could make a file many times larger.
_SHORTEST_PLACEHOLDER = 16


class Abi(NamedTuple):
    """The Python that an archive is built for."""

    version: tuple[int, int]
    threading: str = ""
    is_exact: bool = True
    """False if later versions work too."""

    def allows(self, version: tuple[int, int]) -> bool:
        return version == self.version if self.is_exact else version >= self.version

    def __str__(self) -> str:
        return f"Python {dotted(self.version)}{'' if self.is_exact else ' or later'}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Archive:
    path: str
    """The path as the user typed it."""
    contents: Contents
    package: Package
    platforms: tuple[Platform, ...]
    """Empty if the archive claims to run on any platform."""
    abi: Abi | None
    depends: tuple[str, ...] = ()
    """A conda package's match specs. A wheel's requirements are in its own METADATA."""
    placeholders: Mapping[str, tuple[bytes, bool]] = field(default_factory=dict)
    """For each member, the text that conda replaces with the prefix, and whether it is binary."""

    @property
    def is_wheel(self) -> bool:
        return self.package.manager != "conda"


def open_archive(path: str, folder: Path) -> Archive:
    """Unpack the archive at `path` into `folder`."""
    contents = unpack(path, folder)
    if path.endswith(".whl"):
        return _wheel(path, contents)
    if "info/index.json" not in contents.files:
        raise RefusedError("is not a conda package: it has no info/index.json")
    try:
        return _conda_package(path, contents)
    except KeyError as error:
        raise RefusedError(f"has a record in info/ that lacks the key {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise RefusedError(f"has a record in info/ with a wrong kind of value: {error}") from error


def _wheel(path: str, contents: Contents) -> Archive:
    """Take the tags from the file's name, as installers do."""
    try:
        name, version, _, tags = parse_wheel_filename(os.path.basename(path))
    except InvalidWheelFilename as error:
        raise RefusedError(f"is not named as a wheel must be: {error}") from error
    records = list(filter(METADATA.fullmatch, contents.files))
    if len(records) != 1:
        raise RefusedError(f"is not a wheel: it has {len(records) or 'no'} .dist-info/METADATA")
    fields, _ = parse_email(contents.read_metadata(records[0]))
    abis = [
        Abi((3, int(found[2])), "t" * tag.abi.endswith("t"), not tag.abi.startswith("abi3"))
        for tag in tags
        if (found := _INTERPRETER.fullmatch(tag.interpreter))
    ]
    abi = min(abis, default=None)
    allows_later = len(set(abis)) > 1 or any(tag.interpreter.startswith("py") for tag in tags)
    return Archive(
        path=path,
        contents=contents,
        package=Package(fields.get("name", name), fields.get("version", str(version)), "pip"),
        platforms=platforms_of({tag.platform for tag in tags}),
        abi=abi._replace(is_exact=False) if abi and allows_later else abi,
    )


def _conda_package(path: str, contents: Contents) -> Archive:
    index = _record(contents, "info/index.json")
    depends = tuple(map(str, index.get("depends", ())))
    hints = (*map(_CONDA_SITE.match, contents.files), *map(_CONDA_ABI.match, depends))
    hint = next(filter(None, hints), None)
    return Archive(
        path=path,
        contents=contents,
        package=Package(str(index["name"]), str(index["version"]), "conda"),
        platforms=tuple(
            _with_minimum_version(platform, depends)
            for platform in platforms_of([index.get("subdir", "noarch")])
        ),
        abi=Abi((3, int(hint[2])), hint[3] or "") if hint else None,
        depends=depends,
        placeholders={
            entry["_path"]: (placeholder.encode(), entry.get("file_mode") == "binary")
            for entry in _record(contents, "info/paths.json").get("paths", ())
            if len(placeholder := entry.get("prefix_placeholder") or "") >= _SHORTEST_PLACEHOLDER
        },
    )


def _record(contents: Contents, name: str) -> Any:
    try:
        return json.loads(contents.read_metadata(name)) if name in contents.files else {}
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"has an {name} that is not JSON: {error}") from error


def _with_minimum_version(platform: Platform, depends: tuple[str, ...]) -> Platform:
    name = _VIRTUAL_PACKAGES.get(platform.system)
    specifiers = [each.specifier for each in map(parse_requirement, depends) if each.name == name]
    minimums = [version_key(bound) for text in specifiers for bound in _LOWER_BOUND.findall(text)]
    return replace(platform, version=(*max(minimums), 0, 0)[:2]) if minimums else platform
