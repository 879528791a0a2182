"""The one exception that symgraph raises on purpose."""


class SymgraphError(Exception):
    """The job cannot be done. The message names the input at fault and the cause."""
