"""Paths on the command line, with clear errors for common mistakes."""

import os
from typing import Any

import click


class NamedPath(click.Path):
    """Refuses an empty path, which would mean the current folder or the default by accident."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("it is empty. If it comes from a variable, that is not set", param, ctx)
        return super().convert(value, param, ctx)


class LogFile(click.File):
    def __init__(self) -> None:
        super().__init__("rb")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and os.path.isdir(value):
            self.fail(f"{value!r} is a folder. Name an environment with --prefix", param, ctx)
        if isinstance(value, str) and ": " in value and not os.path.exists(value):
            advice = "To give the text itself, run `symgraph explain` and paste it"
            self.fail(f"it must name a file. {advice}", param, ctx)
        return super().convert(value, param, ctx)
