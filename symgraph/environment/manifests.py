"""What a project declares: its lists of requirements, and the options that name each one."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.records import MALFORMED, canonical
from symgraph.environment.requirements import Requirements
from symgraph.model.package import Package
from symgraph.model.text import dotted

TomlTable = dict[str, Any]


@dataclass(frozen=True)
class RequirementGroup:
    """A group, an extra, a feature, or the plain requirements of a project or of one member."""

    file: str
    options: tuple[str, ...]
    needs: Sequence[str]
    """In pip's notation."""
    conda_needs: Sequence[str] = ()
    special: Collection[str] = ()
    """Packages whose entries have settings that the tool's `add` command cannot write."""

    def entry(self, package: Package) -> str | None:
        needs = self.conda_needs if package.manager == "conda" else self.needs
        name = canonical(package.name)
        return next(
            (n for n in needs if canonical(re.split(r"[^\w.-]", n.strip())[0]) == name), None
        )

    def declares(self, package: Package) -> bool:
        return self.entry(package) is not None


def group_of(
    package: Package | None, sections: Sequence[RequirementGroup], requirements: Requirements
) -> RequirementGroup | None:
    """The group that declares `package`, or else the first that needs it indirectly."""
    users = [package] if package else []
    if own := next((s for s in sections if package and s.declares(package)), None):
        return own
    for user in users:  # the list grows during the loop
        users += {pin.requirer for pin in requirements.on(user)} - {*users}
    return next((s for s in sections if any(map(s.declares, users))), None)


def read_manifest(path: str, filesystem: FileSystem) -> TomlTable:
    """Parse a TOML file. Empty if it is unreadable: the project's tool will report why."""
    with suppress(ValueError, RecursionError):
        return tomllib.loads(filesystem.read_text_or_empty(path).removeprefix("\ufeff"))
    return {}


def project_sections(path: str, filesystem: FileSystem, *options: str) -> list[RequirementGroup]:
    """The requirement groups of a pyproject.toml, with the options of uv and Poetry."""
    found = []
    with suppress(*MALFORMED):
        manifest = read_manifest(path, filesystem)
        tools = manifest.get("tool", {})
        poetry = tools.get("poetry", {})
        lists = [
            (kind, name, needs, TomlTable()) for kind, name, needs in _standard_lists(manifest)
        ]
        tables = [("", "", poetry.get("dependencies", {}))]
        tables += (
            ("group", n, g.get("dependencies", {})) for n, g in poetry.get("group", {}).items()
        )
        tables += [("group", "dev", poetry.get("dev-dependencies", {}))]
        lists += ((kind, name, [*starmap(_requirement, t.items())], t) for kind, name, t in tables)
        lists += [("dev", "", tools.get("uv", {}).get("dev-dependencies", []), {})]
        for kind, name, needs, table in sorted(lists, key=lambda each: bool(each[0])):
            option = [f"--{kind}={name}".rstrip("=")] if kind else []
            found.append(
                RequirementGroup(
                    path, (*options, *option), [*map(str, needs)], (), _special_entries(table)
                )
            )
    return found


@dataclass(frozen=True)
class PixiManifest:
    """The parts of a pixi manifest that apply to one environment."""

    path: str
    tables: Sequence[TomlTable]
    """The tables of the environment's features, then the workspace's table."""
    sections: Sequence[RequirementGroup]
    own_indexes: dict[str, str]
    has_other_platforms: bool


def pixi_manifest(
    place: str, environment: str, subdir: str, filesystem: FileSystem
) -> PixiManifest:
    """`place` is the manifest file or its folder."""
    paths = [place, *(os.path.join(place, name) for name in ("pixi.toml", "pyproject.toml"))]
    path = next(filter(filesystem.is_file, paths), place)
    with suppress(*MALFORMED):
        whole = read_manifest(path, filesystem)
        is_pyproject = path.endswith("pyproject.toml")
        top = whole["tool"]["pixi"] if is_pyproject else whole
        features = _pixi_features(top, environment)
        standard = [*_standard_lists(whole)] if is_pyproject else []
        sections, indexes = [], dict[str, str]()
        for name, feature in features.items():
            option = (f"--feature={name}",) if name else ()
            target = feature.get("target", {}).get(subdir, {})
            for table, options in ((target, (*option, f"--platform={subdir}")), (feature, option)):
                wheels = table.get("pypi-dependencies", {}).items()
                needs = [_requirement(n, need) for n, need in wheels]
                indexes |= {canonical(n): w["index"] for n, w in wheels if "index" in _table(w)}
                if table is feature:
                    needs += (need for _, n, listed in standard if n == name for need in listed)
                conda = [_match_spec(*each) for each in table.get("dependencies", {}).items()]
                special = _special_entries({**dict(wheels), **table.get("dependencies", {})})
                sections.append(RequirementGroup(path, options, needs, conda, special))
        workspace = top.get("workspace") or top.get("project", {})
        tables = [*features.values(), workspace]
        return PixiManifest(
            path, tables, sections, indexes, len(workspace.get("platforms", ())) > 1
        )
    return PixiManifest(path, [], [], {}, False)


def _pixi_features(top: TomlTable, environment: str) -> dict[str, TomlTable]:
    """The environment's features by name. The default feature has the empty name."""
    chosen = top.get("environments", {}).get(environment, [])
    chosen = chosen if isinstance(chosen, dict) else {"features": chosen}
    features = {name: top.get("feature", {}).get(name, {}) for name in chosen.get("features", ())}
    return features if chosen.get("no-default-feature") else features | {"": top}


def _standard_lists(manifest: TomlTable) -> Iterator[tuple[str, str, list[str]]]:
    project = manifest.get("project", {})
    yield "", "", project.get("dependencies", [])
    for name, needs in project.get("optional-dependencies", {}).items():
        yield "optional", name, needs
    for name, needs in manifest.get("dependency-groups", {}).items():
        yield "group", name, [need for need in needs if isinstance(need, str)]


def _table(need: Any) -> TomlTable:
    return need if isinstance(need, dict) else {"version": need} if isinstance(need, str) else {}


def _match_spec(name: str, need: Any) -> str:
    # In a manifest, a bare version means that version exactly.
    version = re.sub(r"^(?=[\d.]+$)", "==", _table(need).get("version", "*"))
    return f"{name} {version} {_table(need).get('build', '')}".strip()


def _special_entries(table: TomlTable) -> set[str]:
    plain = {"version", "build", "extras", "markers", "source"}
    odd = (
        name
        for name, need in table.items()
        if isinstance(need, list) or _table(need).keys() - plain
    )
    return set(map(canonical, odd))


def _requirement(name: str, need: Any) -> str:
    """Convert Poetry's or pixi's notation to pip's. Ranges joined with `|` are dropped."""
    version, extras = _table(need).get("version", "*"), ",".join(_table(need).get("extras", ()))
    parts = [] if "|" in version else re.findall(r"([<>=!~^]*) *(\d[^\s,]*)", version)
    marker = _table(need).get("markers", "")
    return f"{name}[{extras}]{','.join(starmap(_range, parts))}{marker and f'; {marker}'}"


def _range(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    numbers = [*map(int, re.findall(r"\d+", re.split(r"[^\d.]", version)[0]))]
    first_nonzero = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
    last = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
    return f">={version},<{dotted([*numbers[:last], numbers[last] + 1])}"
