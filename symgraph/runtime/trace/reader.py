"""Reads what glibc's loader writes with LD_DEBUG=files,libs,scopes,reloc.

The trace names no call and no flag, but it shows their effects. A dlopen begins with "dynamically
loaded by", has succeeded at the first "calling init", and returns at "opening file". Initialisers
may call dlopen in between. "(lazy)" shows RTLD_LAZY, "add to global scope" RTLD_GLOBAL, and a
library's own scope before the program's shows RTLD_DEEPBIND. A request from a program that is in no
dlopen is the start of a new program, after exec. A fork writes to its parent's file.
"""

import os
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from symgraph.loader.process import Mode
from symgraph.runtime.trace.calls import Call, Request, Result, TracedProcess

# A list of folders or scopes is written in pieces, and a fork's line may land inside it.
_LINE = re.compile(
    r":\t(?:"
    r"file=(?P<name>.*) \[(?P<space>\d+)\];  (?:"
    r"(?P<how>needed|dynamically loaded) by (?P<requester>.*) \[\d+\]"
    r"|(?P<map>generating|destroying) link map)$"
    r"|  trying file=(?P<tried>.*)"
    r"| search path=(?P<library_path>.*)\t\t\(LD_LIBRARY_PATH\)"
    r"|object=(?P<object>.*) \[0\]\n.*:\t scope 0: (?P<deepbind>(?P=object))\s"
    r"|relocation processing: (?P<lazy>.*) \(lazy\)$"
    r"|add (?P<global>.*) \[0\] to global scope"
    r"|(?P<running>calling init|calling fini|transferring control): "
    r"|opening file=(?P<opened>.*) \[0\]; direct_opencount=(?P<count>\d+)"
    r"|(?P<file>.*): error: (?:\w+ lookup|relocation) error: (?P<error>.*) \(fatal\)"
    r")",
    re.MULTILINE,
)
_PID_WIDTH = 10
_SYMBOL = re.compile(r"symbol:? ([^\s,]+)")
_FOR_PROCESSOR = re.compile(r"(^|/)(glibc-hwcaps/[^/]+|tls(/[^/]+){0,4})$")


def read_trace(data: bytes, pid: int) -> Iterator[TracedProcess]:
    """Each program that process `pid` ran, and each fork of it that called dlopen."""
    text = os.fsdecode(data[: data.rfind(b"\n") + 1])
    readers: dict[int, _Reader] = {}
    for line in _LINE.finditer(text):
        digits = text[max(line.start() - _PID_WIDTH, 0) : line.start()].rpartition(" ")[2]
        if not digits.isdecimal():
            continue
        writer = int(digits)
        if writer not in readers and writer != pid:
            if not (line["requester"] and pid in readers):
                continue
            readers[writer] = readers[pid].fork(writer)
        reader = readers.get(writer)
        if reader is None or reader.is_new_program(line):
            if not line["name"]:
                continue
            if reader:
                yield reader.finish()
            start = Call(line["requester"] or line["name"], mode=Mode.LAZY)
            process = TracedProcess(writer, start, file_pid=pid, has_own_loader=bool(line["map"]))
            reader = readers[writer] = _Reader(process)
        reader.read(line)
    yield from (reader.finish() for reader in readers.values())


class _Reader:
    def __init__(self, process: TracedProcess) -> None:
        self._process = process
        self._loading: Call | None = process.start
        """The call that has not yet come to its initialisers."""
        self._initialising: list[Call] = []
        self._request: Request | None = None
        self._is_adding = False

    def fork(self, pid: int) -> "_Reader":
        # Only the latest call and the open ones can still change.
        is_open = {id(call) for call in (self._loading, *self._initialising)}
        shared = {id(call): call for call in self._process.calls[:-1] if id(call) not in is_open}
        child = deepcopy(self, shared)
        child._process = replace(child._process, pid=pid)
        return child

    def is_new_program(self, line: re.Match[str]) -> bool:
        if line["space"] != "0":
            return False
        if line["map"] == "generating":
            return not (self._request and self._request.name == line["name"])
        call = self._loading
        return line["how"] == "needed" and not (
            call is self._process.start
            or (call and call.mapped and call.result is not Result.FAILED)
        )

    def read(self, line: re.Match[str]) -> None:
        process, call = self._process, self._loading
        process.last_error = None
        was_adding, self._is_adding = self._is_adding, bool(line["global"])
        if line["name"]:
            self._read_file(line)
        elif line["tried"] and self._request:
            self._request.path = line["tried"]
        elif line["library_path"] and process.library_path is None:
            process.library_path = _folders(line["library_path"])
        elif line["global"] and not was_adding:  # the first is the library that was asked for
            self._make_global(line["global"])
        elif line["running"]:
            self._end_loading(Result.LOADED)
        elif line["opened"]:
            self._returned(line["opened"], is_first=line["count"] == "1")
        elif line["error"]:
            self._lookup_failed(line["file"], line["error"])
        elif call and call is not process.start and call.mapped:
            if line["lazy"]:
                call.mode |= Mode.LAZY
            elif line["deepbind"] == call.mapped[0]:
                call.mode |= Mode.DEEPBIND

    def finish(self) -> TracedProcess:
        call = self._loading
        if call and call is not self._process.start and not call.mapped:
            call.result = Result.FAILED
        self._process.initialising = next((c.mapped[0] for c in self._initialising[::-1]), None)
        return self._process

    def _read_file(self, line: re.Match[str]) -> None:
        name, call = line["name"], self._loading
        if line["space"] != "0":
            self._process.has_namespaces, self._request = True, None
        elif line["how"]:
            if line["how"] != "needed":
                self._end_loading(Result.UNFINISHED)
                call = self._loading = Call(name, line["requester"])
                self._process.calls.append(call)
            assert call
            self._request = Request(name, line["requester"], name)
            call.requests.append(self._request)
        elif line["map"] == "generating":
            if self._request:
                self._request.is_mapped, self._request = True, None
        elif call and name in call.mapped:
            call.result = Result.FAILED
        else:
            (self._process.calls or [self._process.start])[-1].closed.append(name)

    def _end_loading(self, result: Result) -> None:
        call, self._loading, self._request = self._loading, None, None
        if call is None or call.result is Result.FAILED:
            return
        is_start = call is self._process.start
        call.result = result if call.mapped or is_start else Result.FAILED
        if call.result is Result.LOADED and not is_start:
            self._initialising.append(call)

    def _returned(self, path: str, is_first: bool) -> None:
        self._end_loading(Result.LOADED)  # a library need not have an initialiser
        roots = [call.mapped[0] for call in self._initialising]
        if path in roots:
            del self._initialising[roots.index(path)]
        elif is_first:
            self._process.calls.append(Call(path, result=Result.LOADED))

    def _make_global(self, path: str) -> None:
        current = filter(None, (self._loading, *self._initialising[-1:]))
        if call := next((c for c in current if c.mapped[:1] == [path] and not c.error), None):
            call.mode |= Mode.GLOBAL
        else:
            self._process.calls.append(Call(path, mode=Mode.GLOBAL, result=Result.LOADED))

    def _lookup_failed(self, file: str, error: str) -> None:
        call = self._loading
        if (
            call
            and call.result is not Result.FAILED
            and (call.mapped or call is self._process.start)
        ):
            call.result, call.error = Result.FAILED, f"{file}: {error}"
        elif symbol := _SYMBOL.search(error):  # of dlsym, or of a call that was bound lazily
            self._process.last_error = file, symbol[1]


def _folders(search_path: str) -> list[str]:
    """The loader lists each folder after its subfolders for particular processors."""
    folders: list[str] = []
    entries = search_path.split(":")
    while entries:
        folder = _FOR_PROCESSOR.sub("", entries[0])
        folders.append(folder if folder in entries else entries[0])
        del entries[: entries.index(folders[-1]) + 1]
    return folders
