"""Limits far above what real files need. They are checked before anything is allocated."""

from symgraph.binary.record import Defect, UnreadableError

MAX_SYMBOLS = 5_000_000
MAX_TABLE_BYTES = 1 << 30
MAX_PARSE_SECONDS = 120


def refuse_past(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        reason = f"claims {amount:,} {unit}, and the limit is {limit:,}"
        raise UnreadableError(Defect.UNREAD, reason)
