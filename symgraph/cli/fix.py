"""symgraph fix"""

import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO

import click

from symgraph.cli.arguments import LogFile, NamedPath
from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import (
    Output,
    name_default_environment,
    progress_paused,
    remark,
    show,
    warn_if_only_python,
)
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options

if TYPE_CHECKING:
    from symgraph.model.plan import FixReport
    from symgraph.queries.fix import Repair

_IF_IT_STILL_FAILS = "If something still fails, save its error and run `symgraph fix --log FILE`."


@click.command("fix", short_help="Find the change that repairs an environment, and make it.")
@click.argument("path", required=False, type=NamedPath(), metavar="[PATH]")
@click.option("--load", "steps", multiple=True, metavar="STEP", help="Fix what these steps show.")
@click.option("--log", type=LogFile(), metavar="FILE", help="Fix what this log shows.")
@click.option("--apply", is_flag=True, help="Carry the plan out, after asking, and scan again.")
@click.option("-y", "--yes", is_flag=True, help="With --apply, do not ask.")
@click.option("--offline", is_flag=True, help="Use no index.")
@simulation_options
@report_options
def command(
    path: str | None,
    steps: tuple[str, ...],
    log: BinaryIO | None,
    apply: bool,
    yes: bool,
    offline: bool,
    options: Options,
    output: Output,
) -> None:
    """Find the smallest change that repairs PATH, and prove it by simulation.

    It looks inside the releases on your configured indexes and channels, and runs nothing from
    them. Without --apply it only prints the plan. PATH is by default the active environment.

    \b
    Examples:
      symgraph fix .venv
      symgraph fix $CONDA_PREFIX --load torch --load open3d --apply
    """
    from symgraph.queries.fix import FixRequest, Repair
    from symgraph.queries.sysroot import entered
    from symgraph.repair.apply import commands_of, require_changeable

    import_module("symgraph.report.plan")
    if yes and not apply:
        raise click.UsageError("--yes has a meaning only with --apply")
    if apply and not yes and not sys.stdin.isatty():
        raise SymgraphError("there is no terminal to ask on: add --yes to apply the plan unasked")
    opened = entered([path] if path else [], options)
    paths, options = click.get_current_context().with_resource(opened)
    request = FixRequest(
        path=paths[0] if paths else None,
        steps=steps,
        log=_read(log) if log else None,
        is_offline=offline,
        all_warnings=output.fail_on in ("warning", "note"),
        gate=output.gate,
    )
    repair = Repair(request, options)
    if apply:
        require_changeable(repair.commands)
    report = repair.plan()
    if not path and not log:
        name_default_environment(report, options)
    if not steps and not log:
        warn_if_only_python(paths, report)
    if report.plan.interrupted:
        with suppress(SystemExit):
            output.finish(report)
        raise KeyboardInterrupt
    if not commands_of(report.plan.actions):
        is_clear = not report.plan.actions and not report.errors and not log
        output.finish(replace(report, _last=_IF_IT_STILL_FAILS if is_clear else ""))
    if not apply:
        output.finish(replace(report, _last=_how_to_apply(sys.argv[1:])))
    _apply(repair, report, yes, output)


def _how_to_apply(arguments: list[str]) -> str:
    if any("://" in argument for argument in arguments):  # an address may hold a password
        return "To run it, give the same command with `--apply`."
    if not {"-", "--log=-"}.isdisjoint(arguments):  # the log has the input, so nothing can be asked
        return "To run it, give the same command and log with `--apply --yes`."
    end = arguments.index("--") if "--" in arguments else len(arguments)
    command = ["symgraph", *arguments[:end], "--apply", *arguments[end:]]
    return f"Run it with `{shlex.join(command)}`."


def _apply(repair: "Repair", report: "FixReport", is_agreed: bool, output: Output) -> None:
    """The plan goes to standard error, so that the report is only of the result."""
    from symgraph.repair.apply import commands_of, require_applicable, run_command, save_undo
    from symgraph.repair.shell import shell_line
    from symgraph.report import plan as lines

    plan, platform = report.plan, repair.commands.setup.platform
    with progress_paused():
        show(
            lambda width: lines.render(output.gate.apply(report), width, output.verbose), sys.stderr
        )
        require_applicable(plan.actions, repair.commands)
        if not is_agreed and not _confirm():
            remark("Nothing was changed.")
            output.exit(output.gate.apply(report))
        undo = commands_of(plan.undo)
        saved = save_undo(undo, platform) if undo else None
        show(lambda _: lines.undo_lines(report, saved), sys.stderr)
        failure = None
        try:
            for arguments in commands_of(plan.actions):
                remark(f"Running {shell_line(arguments, platform)}")
                if failure := run_command(arguments, repair.variables_after(plan)):
                    break
        except KeyboardInterrupt:
            remark("Interrupted: the environment may be partly changed. Scan it again.")
            raise
    undone = f"{failure}, so the plan was not completed" if failure else ""
    output.finish(repair.rescan(plan, is_complete=not failure), undone)


def _confirm() -> bool:
    try:
        return click.confirm("Apply this plan?", err=True)
    except click.Abort:
        raise KeyboardInterrupt from None


def _read(log: BinaryIO) -> str:
    from symgraph.queries.explain.log import read_log

    name = getattr(log, "name", "<stdin>")
    with progress_paused():
        return read_log(log, "standard input" if name == "<stdin>" else name)
