"""The parsing of one file, which is the same in a worker and in the main process."""

from pathlib import Path
from typing import NamedTuple

from symgraph.binary import codec
from symgraph.binary.cache import Cache
from symgraph.binary.record import Defect, Unreadable


class Job(NamedTuple):
    """Plain data, so that it can be sent."""

    path: str
    cache_folder: str = ""
    key: str | None = None
    """None if the record is not to be cached."""

    def run(self) -> bytes:
        """The encoded record of the file."""
        from symgraph.binary.reader import read  # which imports LIEF

        content = read(self.path)
        payload = codec.encode(content)
        may_change = isinstance(content, Unreadable) and content.defect is Defect.UNREAD
        if self.cache_folder and self.key and not may_change:
            Cache(Path(self.cache_folder)).put(self.key, payload)
        return payload
