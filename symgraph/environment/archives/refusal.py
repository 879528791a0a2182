"""Why an archive is not audited."""

from symgraph.model.errors import SymgraphError


class RefusedError(SymgraphError):
    """An archive cannot be audited. The message completes "The archive ..."."""
