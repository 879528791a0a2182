"""symgraph diff"""

from importlib import import_module

import click

from symgraph.cli.arguments import NamedPath
from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output
from symgraph.model.options import Options


@click.command("diff", short_help="Compare an environment that works with one that fails.")
@click.argument("old", type=NamedPath())
@click.argument("new", type=NamedPath())
@simulation_options
@report_options
def command(old: str, new: str, options: Options, output: Output) -> None:
    """Show what differs from OLD to NEW: findings, packages, symbols and where libraries resolve.

    Each is an environment, or a file from any machine: the report of `symgraph scan -o FILE.json`,
    or the page of `symgraph graph -o FILE.html`. Only new findings count for the exit status.

    \b
    Examples:
      symgraph diff envs/works envs/fails
      symgraph diff laptop.json $CONDA_PREFIX
      symgraph diff $CONDA_PREFIX report.html
    """
    from symgraph.commands.diff.diff import diff

    import_module("symgraph.report.terminal.diff")
    output.finish(diff(old, new, options))
