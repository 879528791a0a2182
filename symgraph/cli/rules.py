"""symgraph rules"""

import sys

import click

from symgraph.cli.options import complete_rule
from symgraph.cli.output import show


@click.command("rules", short_help="Explain a rule, or list them all.")
@click.argument("name", required=False, metavar="[RULE]", shell_complete=complete_rule)
@click.option(
    "--format", "format_", type=click.Choice(["text", "json"]), help="The format. By default text."
)
def command(name: str | None, format_: str | None) -> None:
    """Say what RULE means and what to do about it, or list the rules.

    \b
    Example:
      symgraph rules undefined-symbol
    """
    from symgraph.faults.base.rules import RULES, known_rule
    from symgraph.report import rules

    chosen = [known_rule(name)] if name else sorted(RULES)
    if format_ == "json":
        click.echo(rules.as_json(chosen))
    elif name:
        show(lambda width: rules.entry(chosen[0], width), sys.stdout)
    else:
        show(lambda width: rules.index(chosen, width), sys.stdout)
