"""The error for an archive that cannot be read safely."""

from symgraph.model.errors import SymgraphError


class RefusedError(SymgraphError):
    """An archive cannot be audited. The message completes "The archive ..."."""
