"""The records in a conda prefix's `conda-meta`."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.names import may_be_native
from symgraph.environment.records import Claim, Installed, Requirement
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package

_DISTRIBUTION = re.compile(r"site-packages/([^/-]+)-[^/]*\.(?:dist|egg)-info(?:/|$)")


def read_records(prefix: str, filesystem: FileSystem) -> Iterator[Installed | Unchecked]:
    folder = os.path.join(prefix, "conda-meta")
    for name in filesystem.entries(folder):
        if name.endswith(".json"):
            path = os.path.join(folder, name)
            try:
                yield _installed(json.loads(filesystem.read_bytes(path)), prefix)
            except (
                OSError,
                ValueError,
                LookupError,
                TypeError,
                AttributeError,
                RecursionError,
            ) as error:
                yield Unchecked(
                    path, f"is a broken conda record, so its files have no owner: {error}"
                )


def parse_requirement(text: str) -> Requirement:
    """A conda match spec, such as `pytorch >=1.10.2,<1.11.0a0 cpu_*`."""
    name, version = [*re.split(r"\s+|(?=[<>=!~])", text.strip(), maxsplit=1), ""][:2]
    version, _, build = version.partition(" ")
    if version[:1].isdigit():
        version = "==" + re.sub(r"(?<=\d)\*$", ".*", version)
    return Requirement(name, "" if version == "*" else version, text, build.strip() or "*")


def _installed(record: dict[str, Any], prefix: str) -> Installed:
    listed = record.get("files", ())
    folder = prefix + os.sep
    files = dict.fromkeys([name for name in listed if name.endswith(".py")], Claim())
    records = [name for name in listed if "-info" in name]
    others = {name: Claim() for name in (*filter(may_be_native, listed), *records)}
    for entry in record.get("paths_data", {}).get("paths", ()):
        if entry["_path"] in others:
            others[entry["_path"]] = _claim(entry)
    files = {folder + name.replace("/", os.sep): claim for name, claim in (files | others).items()}
    names = map(_DISTRIBUTION.search, records)
    return Installed(
        package=Package(str(record["name"]), str(record["version"]), "conda"),
        files=files,
        build=str(record["build"]) if "build" in record else None,
        aliases=tuple({found[1]: None for found in names if found}),
        requirements=partial(_requirements, [*(record.get("depends") or ())]),
    )


def _claim(entry: dict[str, Any]) -> Claim:
    digest = entry.get("sha256_in_prefix") or entry.get("sha256")
    return Claim(
        str(digest) if digest else None,
        entry.get("size_in_bytes"),
        entry.get("path_type") == "softlink",
    )


def _requirements(specs: list[object]) -> list[Requirement]:
    return [parse_requirement(str(spec)) for spec in specs]
