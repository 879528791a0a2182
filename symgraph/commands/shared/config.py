"""A project's settings, from `[tool.symgraph]` in its pyproject.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symgraph.commands.shared.gate import Ignore
from symgraph.model.errors import SymgraphError

FAIL_ON = ("error", "warning", "never")
_KEYS = ("baseline", "fail-on", "ignore")


@dataclass(frozen=True)
class ProjectConfig:
    ignores: tuple[Ignore, ...] = ()
    baseline: str | None = None
    fail_on: str | None = None


def read_config(folder: Path) -> ProjectConfig:
    """Read the nearest pyproject.toml at or above `folder` that has the table."""
    for path in (each / "pyproject.toml" for each in (folder, *folder.parents)):
        try:
            text = path.read_text("utf-8-sig") if path.is_file() else ""
            # Another project's file, even a broken one, is no reason to stop.
            tools = tomllib.loads(text).get("tool") if "symgraph" in text else None
            if isinstance(tools, dict) and "symgraph" in tools:
                return _config(tools["symgraph"], path.parent)
        except OSError as error:
            raise SymgraphError(f"{path}: cannot be read: {error.strerror}") from error
        except (RecursionError, ValueError) as error:
            raise SymgraphError(f"{path}: is not TOML in UTF-8: {error}") from error
        except SymgraphError as error:
            raise SymgraphError(f"{path}: [tool.symgraph]: {error}") from error
    return ProjectConfig()


def _config(table: Any, folder: Path) -> ProjectConfig:
    if not isinstance(table, dict):
        raise SymgraphError("must be a table")
    for key in table:
        if key not in _KEYS:
            raise SymgraphError(f"{key}: no such key. The keys are {', '.join(_KEYS)}")
    ignore, baseline, fail_on = table.get("ignore", []), table.get("baseline"), table.get("fail-on")
    if not isinstance(ignore, list) or not all(isinstance(each, str) for each in ignore):
        raise SymgraphError('ignore must be a list of strings, such as ["stale-rpath:*/tests/*"]')
    if not isinstance(baseline, str | None):
        raise SymgraphError("baseline must be the path of a JSON report, as a string")
    if fail_on not in (*FAIL_ON, None):
        raise SymgraphError(f"fail-on is {fail_on!r}, and must be one of {', '.join(FAIL_ON)}")
    return ProjectConfig(
        ignores=tuple(map(Ignore.parse, ignore)),
        baseline=str(folder / baseline) if baseline else None,
        fail_on=fail_on,
    )
