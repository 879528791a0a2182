"""Reads data files that list things by name. Each is beside the code that needs it."""

import fnmatch
import re
import tomllib
from importlib import resources
from typing import Any


def read_table(package: str, name: str) -> dict[str, Any]:
    """The contents of a TOML file that ships in `package`."""
    return tomllib.loads(resources.files(package).joinpath(name).read_text("utf-8"))


def any_of(globs: list[str]) -> re.Pattern[str]:
    """A pattern whose `match` accepts what any of `globs` does."""
    return re.compile("|".join(map(fnmatch.translate, globs)))
