"""symgraph tree"""

import click

from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output
from symgraph.model.options import Options


@click.command("tree", short_help="Show where each dependency of a file resolves.")
@click.argument("path", type=click.Path(), metavar="FILE")
@simulation_options
@report_options
def command(path: str, options: Options, output: Output) -> None:
    """Show which file each dependency of FILE resolves to, and why that one.

    A library is judged in the process that would load it: under the environment's Python, after
    its package's import. Each library appears once; -v lists every need of it.

    \b
    Example:
      symgraph tree $CONDA_PREFIX/lib/libcurl.so
    """
    from symgraph.queries.tree import tree

    output.finish(tree(path, options))
