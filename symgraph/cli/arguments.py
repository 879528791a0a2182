"""Paths on the command line, with a plain answer to the usual slips."""

import os
from typing import Any

import click


class NamedPath(click.Path):
    """An empty one would stand for the current folder or the default, which nobody meant."""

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
