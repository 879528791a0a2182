"""Reads what glibc's loader writes with LD_DEBUG=files,libs,scopes,reloc.

The trace names no call and no flag, but it shows their effects. A dlopen begins with "dynamically
loaded by", has succeeded at the first "calling init", and returns at "opening file". Initialisers
may call dlopen in between. "(lazy)" shows RTLD_LAZY, "add to global scope" RTLD_GLOBAL, and a
library's own scope before the program's shows RTLD_DEEPBIND. A fork writes to its parent's trace.
"""

import os
import re
from copy import deepcopy
from dataclasses import replace

from symgraph.commands.run.trace.calls import CallResult, LibraryRequest, TracedCall, TracedProcess
from symgraph.loader.process import Mode

# A list of folders or scopes is written in pieces, and a fork's line may land inside it.
_LINE = re.compile(
    r":\t(?:"
    r"file=(?P<name>.*) \[(?P<space>\d+)\];  (?:"
    r"(?P<how>needed|dynamically loaded) by (?P<requester>.*) \[\d+\]"
    r"|(?P<map>generating|destroying) link map)$"
    r"|  trying file=(?P<tried>.*)"
    r"|object=(?P<object>.*) \[0\]\n.*:\t scope 0: (?P<deepbind>(?P=object))\s"
    r"|relocation processing: (?P<lazy>.*) \(lazy\)$"
    r"|add (?P<global>.*) \[0\] to global scope"
    r"|(?P<running>calling init|calling fini|transferring control): (?P<code>.*)"
    r"|opening file=(?P<opened>.*) \[0\]; direct_opencount=(?P<count>\d+)"
    r"|(?P<file>.*): error: (?:\w+ lookup|relocation) error: (?P<error>.*) \(fatal\)"
    r")",
    re.MULTILINE,
)
_PID_WIDTH = 10
_SYMBOL = re.compile(r"symbol:? ([^\s,]+)")
# Ignore glibc's initialisers: they are the last trace line of programs with their own start-up
# code, as in Go.
_C_LIBRARY = re.compile(r"/lib(c|dl|pthread|resolv)\.so[.\d]*$")


def read_trace(data: bytes | bytearray, pid: int) -> list[TracedProcess]:
    """The program that process `pid` started, and each fork of it that called dlopen."""
    text = os.fsdecode(bytes(data[: data.rfind(b"\n") + 1]))
    readers: dict[int, _TraceReader] = {}
    for line in _LINE.finditer(text):
        digits = text[max(line.start() - _PID_WIDTH, 0) : line.start()].rpartition(" ")[2]
        if not digits.isdecimal():
            continue
        writer = int(digits)
        if writer == pid and not readers and line["name"]:
            start = TracedCall(line["requester"] or line["name"], mode=Mode.LAZY)
            readers[pid] = _TraceReader(TracedProcess(pid, start, has_own_loader=bool(line["map"])))
        elif writer not in readers and readers and line["requester"]:
            readers[writer] = readers[pid].fork(writer)
        if writer in readers:
            readers[writer].read(line)
    return [reader.finish() for reader in readers.values()]


class _TraceReader:
    def __init__(self, process: TracedProcess) -> None:
        self._process = process
        self._loading: TracedCall | None = process.start
        """The call that has not yet come to its initialisers."""
        self._initialising: list[TracedCall] = []
        self._request: LibraryRequest | None = None
        self._is_adding = False

    def fork(self, pid: int) -> "_TraceReader":
        # Only the latest call and the open ones can still change.
        is_open = {id(call) for call in (self._loading, *self._initialising)}
        shared = {id(call): call for call in self._process.calls[:-1] if id(call) not in is_open}
        child = deepcopy(self, shared)
        child._process = replace(child._process, pid=pid)
        return child

    def read(self, line: re.Match[str]) -> None:
        process, call = self._process, self._loading
        process.last_error = None
        was_adding, self._is_adding = self._is_adding, bool(line["global"])
        if line["name"]:
            self._read_file(line)
        elif line["tried"] and self._request:
            self._request.path = line["tried"]
        elif line["global"] and not was_adding:  # the first is the library that was asked for
            self._make_global(line["global"])
        elif line["running"]:
            self._end_loading(CallResult.LOADED)
            self._note_running(line["running"], line["code"])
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
            call.result = CallResult.FAILED
        current = self._initialising[-1] if self._initialising else self._process.start
        self._process.initialising = current.initialising
        return self._process

    def _note_running(self, event: str, file: str) -> None:
        start = self._process.start
        if event == "transferring control":
            start.initialising = None
        elif event == "calling init":
            for call in (start, *self._initialising):
                if file in call.mapped and not _C_LIBRARY.search(file):
                    call.initialising = file

    def _read_file(self, line: re.Match[str]) -> None:
        name, call = line["name"], self._loading
        if line["space"] != "0":
            self._process.has_namespaces, self._request = True, None
        elif line["how"]:
            if line["how"] != "needed":
                self._end_loading(CallResult.UNFINISHED)
                call = self._loading = TracedCall(name, line["requester"])
                self._process.calls.append(call)
            self._request = LibraryRequest(name, line["requester"], name)
            if call:  # or else a signal made the loader leave out the line that began it
                call.requests.append(self._request)
        elif line["map"] == "generating":
            if self._request:
                self._request.is_mapped, self._request = True, None
        elif call and name in call.mapped:
            call.result = CallResult.FAILED
        else:
            (self._process.calls or [self._process.start])[-1].closed.append(name)

    def _end_loading(self, result: CallResult) -> None:
        call, self._loading, self._request = self._loading, None, None
        if call is None or call.result is CallResult.FAILED:
            return
        is_start = call is self._process.start
        call.result = result if call.mapped or is_start else CallResult.FAILED
        if call.result is CallResult.LOADED and not is_start:
            self._initialising.append(call)

    def _returned(self, path: str, is_first: bool) -> None:
        self._end_loading(CallResult.LOADED)  # a library need not have an initialiser
        roots = [call.mapped[0] for call in self._initialising]
        if path in roots:
            self._initialising.pop(roots.index(path)).initialising = None
        elif is_first:
            self._process.calls.append(TracedCall(path, result=CallResult.LOADED))

    def _make_global(self, path: str) -> None:
        current = filter(None, (self._loading, *self._initialising[-1:]))
        if call := next((c for c in current if c.mapped[:1] == [path] and not c.error), None):
            call.mode |= Mode.GLOBAL
        else:
            self._process.calls.append(TracedCall(path, mode=Mode.GLOBAL, result=CallResult.LOADED))

    def _lookup_failed(self, file: str, error: str) -> None:
        call = self._loading
        if (
            call
            and call.result is not CallResult.FAILED
            and (call.mapped or call is self._process.start)
        ):
            call.result, call.error = CallResult.FAILED, f"{file}: {error}"
        elif symbol := _SYMBOL.search(error):  # of dlsym, or of a call that was bound lazily
            self._process.last_error = file, symbol[1]
