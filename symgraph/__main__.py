"""`python -m symgraph`."""

from symgraph.cli import main

main(prog_name="symgraph")
