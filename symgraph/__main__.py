"""`python -m symgraph`."""

from symgraph.cli import run

run()
