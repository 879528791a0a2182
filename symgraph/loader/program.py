"""The first image of a process on macOS or Windows."""

import os

from symgraph.binary.record import Binary, Defect, Kind, Unreadable
from symgraph.binary.symbols import SymbolTable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import Loader, Outcome

_EMPTY = "<program>"


def program_image(loader: Loader, path: str | None, refusal: str) -> tuple[Image, Outcome | None]:
    """The program at `path`. If it will not run, an empty one and why: `refusal` is the message."""
    machine, nothing = loader.machine, SymbolTable.of([])
    blank = Binary(target=machine.target, kind=Kind.PROGRAM, exports=nothing, imports=nothing)
    empty = Image(_EMPTY, NativeFile(_EMPTY, blank), blank)
    if path is None:
        return empty, None
    file = machine.files.open(path)
    failure: Failure
    if isinstance(file, int):
        message = f"{path}: {os.strerror(file)}"
        failure = LibraryNotFound(message=message, requester=None, name=path, attempts=())
    elif isinstance(file.content, Unreadable):
        reason = file.content.reason
        if file.content.defect is Defect.UNREAD:
            return empty, Outcome(root=None, unchecked=((file, reason),))
        failure = FileRefused(message=refusal, requester=None, file=file, reason=reason)
    elif mismatch := loader.foreign(file):
        failure = FileRefused(message=refusal, requester=None, file=file, reason=mismatch)
    else:
        return Image(path, file, file.content.for_target(machine.target)), None
    return empty, Outcome(root=None, failures=(failure,))


def path_of(program: Image) -> str | None:
    """None for an empty program."""
    return None if program.path == _EMPTY else program.path
