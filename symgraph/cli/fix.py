"""symgraph fix"""

import shlex
import sys
from contextlib import ExitStack, suppress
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
from symgraph.model.text import listed

if TYPE_CHECKING:
    from symgraph.commands.fix.applying.saved import SavedFix
    from symgraph.commands.fix.fix import Repair
    from symgraph.commands.fix.result import FixReport

_IF_IT_STILL_FAILS = "If something still fails, save its error and run `symgraph fix --log FILE`."


@click.command("fix", short_help="Find the change that repairs an environment, and make it.")
@click.argument("path", required=False, type=NamedPath(), metavar="[PATH]")
@click.option("--load", "steps", multiple=True, metavar="STEP", help="Fix what these steps show.")
@click.option("--log", type=LogFile(), metavar="FILE", help="Fix what this log shows.")
@click.option("--apply", is_flag=True, help="Run the plan, after asking, and test it for real.")
@click.option("--undo", is_flag=True, help="Put back what the last --apply changed.")
@click.option("-y", "--yes", is_flag=True, help="With --apply or --undo, do not ask.")
@click.option("--offline", is_flag=True, help="Use no index.")
@simulation_options
@report_options
def command(
    path: str | None,
    steps: tuple[str, ...],
    log: BinaryIO | None,
    apply: bool,
    undo: bool,
    yes: bool,
    offline: bool,
    options: Options,
    output: Output,
) -> None:
    """Find the smallest change that repairs PATH, and prove it by simulation.

    It looks inside the releases on your configured indexes and channels, and runs nothing from
    them. Without --apply it only prints the plan. PATH is by default the active environment.

    --apply runs the installer, and really imports the affected packages before and after. If the
    change does not help, or breaks something, everything is put back.

    \b
    Examples:
      symgraph fix .venv
      symgraph fix $CONDA_PREFIX --load torch --load open3d --apply
      symgraph fix .venv --undo
    """
    from symgraph.commands.fix.applying.refusals import require_changeable
    from symgraph.commands.fix.fix import FixRequest, Repair, environment_named
    from symgraph.commands.shared.sysroot import entered

    import_module("symgraph.report.terminal.fix")
    if undo and (apply or steps or log or options.sysroot):
        raise click.UsageError("--undo takes only an environment and --yes")
    if yes and not (apply or undo):
        raise click.UsageError("--yes has a meaning only with --apply or --undo")
    if (apply or undo) and not yes and not sys.stdin.isatty():
        raise SymgraphError("there is no terminal to ask on: add --yes to go ahead unasked")
    if undo:
        sys.exit(0 if _undo(environment_named(path, options), yes) else 1)
    if not options.sysroot and (path or not log):
        _recover(environment_named(path, options), apply, yes)
    resources = click.get_current_context().with_resource(ExitStack())
    paths, options = resources.enter_context(entered([path] if path else [], options))
    request = FixRequest(
        path=paths[0] if paths else None,
        steps=steps,
        log=_read(log) if log else None,
        is_offline=offline,
        all_warnings=output.fail_on in ("warning", "note"),
        will_apply=apply,
        gate=output.gate,
    )
    repair = Repair(request, options, resources)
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
    if not _can_be_applied(report):
        is_clear = not report.plan.actions and not report.errors and not log
        output.finish(replace(report, _last=_IF_IT_STILL_FAILS if is_clear else ""))
    if not apply:
        output.finish(replace(report, _last=_how_to_apply(sys.argv[1:])))
    _apply(repair, report, yes, output)


def _can_be_applied(report: "FixReport") -> bool:
    from symgraph.commands.fix.applying.refusals import is_applicable

    return any(step.package and is_applicable(step) for step in report.plan.actions)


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
    from symgraph.commands.fix.applying.refusals import require_applicable
    from symgraph.report.terminal import fix as lines

    with progress_paused():
        shown = output.gate.apply(report)
        show(lambda width: lines.render(shown, width, output.verbose), sys.stderr)
        require_applicable(report.plan.actions, repair.commands)
        if not is_agreed and not _confirm("Apply this plan?"):
            remark("Nothing was changed.")
            output.exit(shown)
        result, failure = repair.apply(report.plan, remark)
    output.finish(result, failure)


def _undo(prefix: str, is_agreed: bool) -> bool:
    from symgraph.commands.fix.applying.undo import undo_last

    def agrees(saved: "SavedFix") -> bool:
        remark(f"The fix of {saved.date} was to {listed(saved.changes, 30)}.")
        return is_agreed or _confirm("Put everything back as it was before?")

    with progress_paused():
        if not (is_undone := undo_last(prefix, agrees, remark)):
            remark("Nothing was changed.")
    return is_undone


def _recover(prefix: str, may_change: bool, is_agreed: bool) -> None:
    """A plan for a half changed environment would be worthless."""
    from symgraph.commands.fix.applying.undo import require_finished, unfinished_fix

    if may_change and unfinished_fix(prefix):
        _undo(prefix, is_agreed)
    require_finished(prefix)


def _confirm(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        raise KeyboardInterrupt from None


def _read(log: BinaryIO) -> str:
    from symgraph.commands.explain.clean_log import read_log

    name = getattr(log, "name", "<stdin>")
    with progress_paused():
        return read_log(log, "standard input" if name == "<stdin>" else name)
