"""Source files, parsed once and kept in the cache under a hash of their text."""

import errno
import re
from functools import cached_property
from importlib.metadata import version

import msgspec
import xxhash

from symgraph.binary.cache import Cache, code_stamp
from symgraph.environment.filesystem import FileSystem
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.syntax.statements import parse_function, parse_module

MAX_SOURCE_BYTES = 4 << 20
LOADER_WORDS = frozenset(
    (
        *("CDLL", "PyDLL", "WinDLL", "OleDLL", "cdll", "pydll", "windll", "oledll", "dlopen"),
        *("load_library", "LoadLibrary", "add_dll_directory", "find_library", "setdlopenflags"),
    )
)


class _Parsed(msgspec.Struct, array_like=True):
    body: nodes.Block
    functions: dict[int, msgspec.Raw]
    """The code of those that have been needed so far, by line."""
    mentions_loader: bool


def _parse(text: bytes) -> _Parsed:
    return _Parsed(parse_module(text), {}, any(word.encode() in text for word in LOADER_WORDS))


_DECODE_MODULE = msgspec.msgpack.Decoder(_Parsed).decode
_DECODE_FUNCTION = msgspec.msgpack.Decoder(nodes.Code).decode


class SourceFile:
    def __init__(self, text: bytes, stored: bytes | None = None) -> None:
        self.text = text
        self.parsed = _DECODE_MODULE(stored) if stored else _parse(text)
        self.mentions_loader = self.parsed.mentions_loader
        self._matches: dict[int, bool] = {}
        self.is_stored = stored is not None
        self._functions: dict[int, nodes.Code] = {}

    def has_match(self, pattern: re.Pattern[bytes], definition: nodes.Definition) -> bool:
        """Search a function that is not parsed. One pattern is used, so the answer is kept."""
        if definition.line not in self._matches:
            self._matches[definition.line] = bool(pattern.search(self.text, *definition.span))
        return self._matches[definition.line]

    def code(self, definition: nodes.Definition) -> nodes.Code:
        if code := definition.code or self._functions.get(definition.line):
            return code
        if stored := self.parsed.functions.get(definition.line):
            code = _DECODE_FUNCTION(stored)
        else:
            code = parse_function(self.text, definition)
            self.parsed.functions[definition.line] = msgspec.Raw(msgspec.msgpack.encode(code))
            self.is_stored = False
        self._functions[definition.line] = code
        return code


class Sources:
    def __init__(self, filesystem: FileSystem, cache: Cache) -> None:
        self._filesystem = filesystem
        self._cache = cache
        self._files: dict[str, tuple[str, SourceFile]] = {}

    def open(self, path: str) -> SourceFile:
        """Raises OSError, whose `strerror` says why."""
        if path not in self._files:
            if self._filesystem.is_file(path) and self._filesystem.size(path) > MAX_SOURCE_BYTES:
                raise OSError(errno.EFBIG, f"it is larger than {MAX_SOURCE_BYTES >> 20} MiB")
            text = plain_text(self._filesystem.read_bytes(path))
            key = f"python:{self._stamp}:{xxhash.xxh3_128_hexdigest(text)}"
            self._files[path] = key, SourceFile(text, self._cache.get(key))
        return self._files[path][1]

    def save(self) -> None:
        for key, source in self._files.values():
            if not source.is_stored:
                self._cache.put(key, msgspec.msgpack.encode(source.parsed))
                source.is_stored = True

    @cached_property
    def _stamp(self) -> str:
        return f"{code_stamp(__file__)}:{version('tree-sitter-python')}"


def plain_text(data: bytes) -> bytes:
    """A source with one kind of line end. Raises OSError if it is not text."""
    if b"\0" in data:
        raise OSError(errno.EILSEQ, "it has zero bytes, which Python refuses")
    data = data.removeprefix(b"\xef\xbb\xbf")
    return re.sub(rb"\r\n?", b"\n", data) if b"\r" in data else data
