"""Records commands that nobody watches, in workers. A scan's process is too large to fork."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from symgraph.binary.worker import Task
from symgraph.commands.run.trace.launch import record
from symgraph.commands.run.trace.recording import Recording, Unattended
from symgraph.model.errors import SymgraphError


class RunJob(NamedTuple):
    command: Sequence[str]
    how: Unattended


RECORD = Task(__name__, "record_each", cleans_up=True)
"""Each answer is a Recording, or the text of the error that kept the command from starting."""


def record_each(jobs: Iterable[RunJob], reply: Callable[[Recording | str], None]) -> None:
    for command, how in jobs:
        try:
            answer: Recording | str = record(command, how)
        except (OSError, SymgraphError) as error:
            answer = getattr(error, "strerror", None) or str(error)
        reply(answer)
