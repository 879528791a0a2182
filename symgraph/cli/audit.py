"""symgraph audit"""

import os
import sys
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import NoReturn

import click

from symgraph.cli.options import report_options, simulation_options
from symgraph.cli.output import Output, remark
from symgraph.model.audit import AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.report import Report
from symgraph.model.text import count, printable


class _AuditOutput(Output):
    def exit(self, report: Report) -> NoReturn:
        """With `--fail-on warning`, an archive that is not fully checked fails too."""
        archives = report.archives if isinstance(report, AuditReport) else ()
        unsure = sum(not each.fully_checked for each in archives)
        if unsure and self.fail_on == "warning":
            what = count(unsure, "archive")
            remark(f"{what} could not be checked in full, which fails --fail-on warning.")
            remark("-v says why. Name each dependency that has libraries with --with.")
            sys.exit(1)
        super().exit(report)


class _AuditCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The shell turns `--with deps/*.whl` into many files, of which click would take one."""
        rest = super().parse_args(ctx, list(args))
        archives = ctx.params.get("archives") or ()
        following = [path for path in _after_a_companion(args) if path in archives]
        others = Counter(archives) - Counter(following)
        if following and others:
            ctx.params["archives"] = tuple(others)
            ctx.params["companions"] = (*ctx.params["companions"], *following)
            remark(f"--with also takes the {count(len(following), 'file')} after its first.")
        elif following[1:]:
            remark("--with takes only the first file here. Name the ARCHIVE before --with.")
        return rest


def _after_a_companion(args: list[str]) -> list[str]:
    """The arguments that follow `--with FILE` directly, and are in that file's folder."""
    found, folder = [], None
    for before, argument in zip(["", *args], args, strict=False):
        if before == "--with":
            folder = os.path.dirname(argument) if os.path.isfile(argument) else None
        elif os.path.isfile(argument) and os.path.dirname(argument) == folder:
            found.append(argument)
        else:
            folder = None
    return found


@click.command(
    "audit", cls=_AuditCommand, short_help="Check wheels and conda packages before release."
)
@click.argument("archives", nargs=-1, type=click.Path(), metavar="ARCHIVE...")
@click.option(
    "--with",
    "companions",
    multiple=True,
    type=click.Path(),
    metavar="ARCHIVE|SPEC",
    help="Check as if this were installed too. Its own problems are not reported. With a "
    "requirement such as 'torch>=2.4', fetch and try each published release.",
)
@click.option(
    "--dask", metavar="ADDRESS", help="Share the archives among a Dask cluster's workers."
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
    dask: str | None,
    options: Options,
    output: Output,
) -> None:
    """Check that each ARCHIVE will load on every machine that its platform tag allows.

    An ARCHIVE is a .whl, .conda or .tar.bz2 file, or a folder of them. It is checked alone, without
    this machine's libraries or your shell's variables. To check it with its dependencies, use
    --with or --prefix. Only --package uses the active environment. --exe does not apply.

    An archive that cannot be checked in full is "unsure". That fails --fail-on warning.

    \b
    Examples:
      symgraph audit dist/*.whl
      symgraph audit torchvision-*.whl --with torch-*.whl
      symgraph audit myext-*.whl --with 'pyarrow>=15'
      symgraph audit wheelhouse/
      symgraph audit --package scipy --prefix $CONDA_PREFIX
    """
    if not archives and (companions or not packages):
        raise click.UsageError("name an ARCHIVE, or an installed package with --package")
    if options.exe:
        raise click.UsageError("audit takes its Python from the archive or --prefix, not --exe")
    from symgraph.commands.audit.audit import audit

    import_module("symgraph.report.terminal.audit")
    variables = click.get_current_context().params["setenv"]
    report = audit(archives, replace(options, variables=variables), companions, packages, dask)
    refusals = "\n".join(
        printable(f"{each.path} {each.refused}") for each in report.archives if each.refused
    )
    if not packages and all(each.refused for each in report.archives):
        raise SymgraphError(refusals)
    _AuditOutput(**vars(output)).finish(report, left_undone=refusals)
