"""Breaks copies of the working environments, and asks whether the scan names the culprit.

A copy is made of hard links, so a file is only ever unlinked or replaced, never written to. It
takes the working environment's place while in use, because conda writes the prefix into files.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checks.field import truth
from checks.field.build import build, install_wheels
from checks.field.working import scan
from checks.harness import Finding, conda, pip, problems, read_toml, replace_file, run

BREAKAGES = read_toml("field/breakages.toml")
FIRST = 3


@dataclass(frozen=True)
class Outcome:
    name: str
    fails: bool
    rank: int | None
    """Of the first finding that names the culprit."""
    named_by_ldd: bool


@dataclass(frozen=True)
class Breakage:
    name: str
    folder: Path

    @property
    def recipe(self) -> dict[str, Any]:
        return BREAKAGES[self.name]

    @property
    def prefix(self) -> Path:
        return self.folder / self.recipe["environment"] / "env"

    @property
    def home(self) -> Path:
        return self.folder / "broken" / self.name

    @property
    def variables(self) -> dict[str, str]:
        settings = self.recipe.get("variables", {}).items()
        return {name: value.format(donor=self.home / "donor") for name, value in settings}

    def prepare(self) -> dict[str, Any]:
        """Make the broken copy unless it is there, and return what really happens in it."""
        if not (self.home / "env").exists():
            (self.home / "truth.json").unlink(missing_ok=True)
        return truth.remembered(self.home / "truth.json", self._make)

    def judge(self, known: set[str]) -> Outcome:
        """`known` are the ids of the findings that the working environment has too."""
        real = self.prepare()
        if not real["fails"]:
            return Outcome(self.name, False, None, False)
        with self.in_place():
            findings = problems(scan(self.prefix, self.variables, self.home / "report.json"))
        ranks = (
            rank
            for rank, finding in enumerate(findings, 1)
            if finding["id"] not in known and _names(finding, self.recipe["culprit"])
        )
        return Outcome(self.name, True, next(ranks, None), real["named_by_ldd"])

    def _make(self) -> dict[str, Any]:
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        if "donor" in self.recipe:
            conda(self.home / "donor", *self.recipe["donor"])
        run("cp", "-al", self.prefix, self.home / "env")
        steps = self.recipe["witness"]
        worked = not truth.attempt(self.prefix, steps, {})["error"]
        with self.in_place():
            _damage(self.prefix, self.recipe)
            result = truth.attempt(self.prefix, steps, self.variables)
            refused = [file for file, _ in result.get("refusals", ())][-1:]
            lines = [line for file in refused for line in truth.ldd(file, self.variables)]
        lines = [line for line in lines if not re.match("undefined symbol: _?Py", line)][:FIRST]
        marks = {*_changed(self.prefix, self.home / "env"), *self.variables.values()}
        return {
            "fails": worked and bool(result["error"]),
            "error": result["error"],
            "ldd": lines,
            "named_by_ldd": any(mark in line for mark in marks for line in lines),
        }

    @contextmanager
    def in_place(self) -> Iterator[None]:
        aside, copy = self.prefix.with_name("aside"), self.home / "env"
        self.prefix.rename(aside)
        copy.rename(self.prefix)
        try:
            yield
        finally:
            self.prefix.rename(copy)
            aside.rename(self.prefix)


def prepared(folder: Path, names: list[str]) -> list[Breakage]:
    """Make all broken copies before any scan, because making links empties the parse cache."""
    breakages = [Breakage(name, folder) for name in names]
    for breakage in breakages:
        build(folder, breakage.recipe["environment"])
        breakage.prepare()
    return breakages


def chosen(names: list[str], group: str, members: Iterable[str]) -> list[str]:
    """The members that the command line names, one by one or as a group."""
    return [member for member in members if group in names or member in names]


def _damage(prefix: Path, recipe: dict[str, Any]) -> None:
    if "conda_remove" in recipe:
        run("micromamba", "remove", "-qy", "-p", prefix, "--force", *recipe["conda_remove"])
    if "conda_force" in recipe:
        conda(prefix, "--no-deps", *recipe["conda_force"], verb="install")
    if "pip" in recipe:
        site = next(prefix.glob("lib/python*/site-packages"))
        install_wheels(prefix, *(argument.format(site=site) for argument in recipe["pip"]))
    if "pip_remove" in recipe:
        pip("uninstall", "-y", *recipe["pip_remove"], prefix=prefix)
    if "delete" in recipe:
        next(prefix.glob(recipe["delete"])).resolve().unlink()
    if "truncate" in recipe:
        file = next(prefix.glob(recipe["truncate"])).resolve()
        replace_file(file, file.read_bytes()[: file.stat().st_size // 2])
    for name, source in recipe.get("overwrite", {}).items():
        replace_file((prefix / name).resolve(), Path(source).read_bytes())


def _changed(one: Path, other: Path) -> set[str]:
    """The names of the libraries that are not the same file in both trees."""

    def libraries(top: Path) -> set[tuple[str, int]]:
        paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        return {(p.name, p.stat().st_ino) for p in paths if ".so" in p.name and p.exists()}

    return {name for name, _ in libraries(one) ^ libraries(other)}


def _names(finding: Finding, culprit: str) -> bool:
    """Whether the text that a person reads has the name, and not as a part of a file's name."""
    text = f"{finding['message']} {finding['fix']}"
    return bool(re.search(rf"(?<![\w/.-]){re.escape(culprit)}(?![\w/-]|\.\w)", text, re.I))
