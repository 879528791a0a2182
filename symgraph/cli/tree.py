"""symgraph tree"""

import click

from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output
from symgraph.model.options import Options


@click.command("tree", short_help="Show which file each dependency leads to, and why.")
@click.argument("path", type=click.Path(), metavar="FILE")
@simulation_options
@report_options
def command(path: str, options: Options, output: Output) -> None:
    """Show which file each dependency of FILE leads to, and why.

    Unlike ldd, it loads a library as Python would: after its package's import. Each library is
    shown once. With -v it is shown under every file that needs it.

    \b
    Example:
      symgraph tree $CONDA_PREFIX/lib/libcurl.so
    """
    from symgraph.commands.tree.tree import tree

    output.finish(tree(path, options))
