"""Temporary folders that are removed however the program ends, short of SIGKILL."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A new empty folder, by its real path."""
    temporary = tempfile.TemporaryDirectory(prefix="symgraph-")
    try:
        yield Path(os.path.realpath(temporary.name))
    finally:
        try:
            temporary.cleanup()
        except KeyboardInterrupt:  # a large folder takes seconds to remove
            shutil.rmtree(temporary.name, ignore_errors=True)
            raise
