"""symgraph load"""

import os

import click

from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output, name_default_environment
from symgraph.model.options import Options


@click.command("load", short_help="See what one process loads, step by step.")
@click.argument("steps", nargs=-1, required=True, type=click.Path(), metavar="STEP...")
@click.option("--bindings", is_flag=True, help="List where every symbol binds.")
@simulation_options
@report_options
def command(steps: tuple[str, ...], bindings: bool, options: Options, output: Output) -> None:
    """Simulate one process that takes each STEP in turn, going on after one that fails.

    A STEP is a Python module, a script or notebook, or a library if it has a slash or a library's
    suffix. It is loaded with RTLD_NOW and locally, unless global:, lazy: or deepbind: come before
    it. A script is only read: `symgraph run` is the command that runs one.

    \b
    Examples:
      symgraph load tensorflow triton -p .venv
      symgraph load train.py
      symgraph load global:./libfirst.so ./libsecond.so --bindings
    """
    from symgraph.environment.names import is_library_name
    from symgraph.queries.load import load

    report = load(steps, options, bindings)
    if not any(os.path.dirname(step) and is_library_name(step) for step in steps):
        name_default_environment(report, options)
    output.finish(report)
