"""symgraph audit"""

from dataclasses import replace
from importlib import import_module

import click

from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.text import printable


@click.command("audit", short_help="Check wheels and conda packages before release.")
@click.argument("archives", nargs=-1, type=click.Path(), metavar="ARCHIVE...")
@click.option(
    "--with",
    "companions",
    multiple=True,
    type=click.Path(),
    metavar="ARCHIVE",
    help="Judge as if this were installed too. Its own faults are not reported.",
)
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME",
    help="Check the dependencies and exports of a package that is installed.",
)
@simulation_options
@report_options
def command(
    archives: tuple[str, ...],
    companions: tuple[str, ...],
    packages: tuple[str, ...],
    options: Options,
    output: Output,
) -> None:
    """Say whether each ARCHIVE will load wherever its platform tag claims that it does.

    An ARCHIVE is a .whl, .conda or .tar.bz2 file. It is judged alone and without this machine's
    libraries or the shell's variables, unless --with or --prefix give it company. Only --package
    takes the active environment by default, and --exe does not apply.

    \b
    Examples:
      symgraph audit dist/*.whl
      symgraph audit torchvision-*.whl --with torch-*.whl
      symgraph audit --package scipy --prefix $CONDA_PREFIX
    """
    if not archives and (companions or not packages):
        raise click.UsageError("name an ARCHIVE, or an installed package with --package")
    if options.exe:
        raise click.UsageError("audit takes its Python from the archive or --prefix, not --exe")
    from symgraph.queries.audit import audit

    import_module("symgraph.report.audit")
    variables = click.get_current_context().params["setenv"]
    report = audit(archives, replace(options, variables=variables), companions, packages)
    refusals = "\n".join(
        printable(f"{each.path} {each.refused}") for each in report.archives if each.refused
    )
    if not packages and all(each.refused for each in report.archives):
        raise SymgraphError(refusals)
    output.finish(report, left_undone=refusals)
