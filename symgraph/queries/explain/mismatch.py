"""A module that was built for another version of a package's C interface. The log names both."""

from collections.abc import Sequence

from symgraph.model.explanation import LogMessage
from symgraph.queries.explain.inquiry import Inquiry
from symgraph.queries.explain.leads import Lead


def causes_of_mismatch(message: LogMessage, inquiry: Inquiry, known: Sequence[Lead]) -> list[Lead]:
    return []
