"""symgraph run"""

import os
import re
import shutil
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import click

from symgraph.cli.options import parsing_options, report_options
from symgraph.cli.output import FORMATS, Output, opened, remark
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options

if TYPE_CHECKING:
    from symgraph.commands.run.trace.recording import Recording

# The exit statuses that a shell uses.
_CANNOT_RUN, _NOT_FOUND = 126, 127


@click.command(
    "run",
    short_help="Run a command, and see what it really loads.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@parsing_options
@partial(report_options, formats=(*FORMATS, "html"))
def command(words: tuple[str, ...], no_cache: bool, jobs: int | None, output: Output) -> None:
    """Run COMMAND, watch what it really loads, and explain what went wrong.

    Use it when a program fails and a scan finds nothing. It needs Linux.

    The report goes to standard error, or to -o FILE, which may be an HTML page. The exit status is
    the command's. If that is 0, it is as for scan.

    Where tracing could harm the command, as with mpirun or sudo, it runs untraced. The report then
    says so, and rests on the command's error messages and on how it ended.

    \b
    Examples:
      symgraph run -- python train.py
      symgraph run -o process.html -- ./start.sh --fast
    """
    if sys.platform != "linux":
        raise SymgraphError("`run` needs Linux. Try `symgraph explain` on the log")
    if not words[0]:
        raise click.UsageError("COMMAND is empty.")
    if _format_of(output) in ("svg", "dot", "graphml"):
        raise SymgraphError(f"{output.file}: `run` writes text, JSON, SARIF or HTML")
    from symgraph.commands.run.trace.launch import record

    try:
        recording = record(words)
    except OSError as error:
        # A whole command in quotes, or NAME=VALUE before it, may hold a password.
        name = (
            words[0] if os.path.exists(words[0]) else re.sub(r"(?s)([\s=]).+", r"\1...", words[0])
        )
        remark(f"Error: {name}: {error.strerror}")
        if advice := _how_to_start(words[0]):
            remark(advice)
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)
    try:
        _report(words, recording, Options(cache=not no_cache, jobs=jobs), output)
    except (SystemExit, SymgraphError, OSError) as ending:
        if not recording.status:
            raise
        with suppress(OSError):
            if not isinstance(ending, SystemExit):
                remark(f"Error: {ending}")
        sys.exit(recording.status)


def _how_to_start(file: str) -> str | None:
    if re.match(r"\w+=", file):
        return "To set a variable, put `env` before it."
    if not os.path.isfile(file) or shutil.which(file):
        return None
    if file.endswith(".py"):
        return f"Put `python` before {file}."
    if os.access(file, os.X_OK):
        return f"For the file in this folder, write ./{file}."
    return f"{file} is not executable. Put the program that runs it before it."


def _report(
    words: tuple[str, ...], recording: "Recording", options: Options, output: Output
) -> None:
    from symgraph.commands.run.run import diagnose_run

    import_module("symgraph.report.terminal.run")
    report, diagnosis = diagnose_run(words, recording, options)
    with redirect_stdout(sys.stdout if output.file == "-" else sys.stderr):
        if _format_of(output) not in ("html", "htm"):
            output.finish(report)
        if diagnosis is None:
            with suppress(SystemExit):
                replace(output, format="text", file=None).finish(report)
            raise SymgraphError(
                "no process was traced and replayed, so there is no page. "
                "`symgraph graph` makes one of the environment"
            )
        from symgraph.commands.graph.graph import GraphRequest, picture_of_run
        from symgraph.report.graph import html

        picture = picture_of_run(diagnosis, report, GraphRequest(options, output.gate))
        page = html.page(picture)
        with opened(output.file) as stream:
            stream.buffer.write(page.encode())
        output.exit(picture.report)


def _format_of(output: Output) -> str:
    return output.format or os.path.splitext(output.file or "")[1].removeprefix(".").lower()
