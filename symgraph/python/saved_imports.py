"""Keeps what each import did, so that a later scan need not follow its code again.

The model learns of the world only by asking `Surroundings` and `LoaderCalls`. So an import goes the
same way again if the steps before it did, and each question gets the same answer. An entry has
those questions, a hash of each answer, and the import's result. It is made to hold no secret: a
variable's value is only part of a hash.
"""

from array import array
from contextlib import suppress
from dataclasses import fields
from typing import Any

import msgspec
import xxhash

from symgraph.binary.cache import Cache
from symgraph.loader.process import Outcome
from symgraph.model.finding import Source
from symgraph.python.loader_calls import Call, LoaderCalls
from symgraph.python.loads import Load, StepResult
from symgraph.python.surroundings import Question, Surroundings

_MOST_QUESTIONS, _MOST_IMPORTS = 300_000, 30_000
"""Entries for code that has changed pile up. Past these, all are dropped."""


def _without(kind: type, field: str) -> Any:
    """A type with the other fields of a dataclass, for those that hold simulated processes."""
    kept = [(each.name, each.type) for each in fields(kind) if each.name != field]
    return msgspec.defstruct(kind.__name__, kept, array_like=True)


_Load, _Result = _without(Load, "outcome"), _without(StepResult, "loads")


class Changes(msgspec.Struct, frozen=True, array_like=True):
    """What a step did to Python, as far as the layers above ask."""

    imported: str = ""
    removed: str = ""
    """The names in `sys.modules`, each between two spaces. As text they cost little to read."""
    global_flag_source: Source | None = None


class _Entry(msgspec.Struct, array_like=True):
    identity: int
    """A hash of all that it depends on, the steps before it too."""
    questions: bytes
    """Their numbers in `_Contents.questions`, as an array."""
    calls: list[Call]
    loads: list[tuple[int, msgspec.Raw]]
    """Each with the number of the call that gives its outcome."""
    result: msgspec.Raw
    changes: Changes
    variables_used: set[str]


class _Contents(msgspec.Struct, array_like=True):
    questions: list[tuple[Question, int]] = []
    entries: dict[str, msgspec.Raw] = {}


class TakenStep(msgspec.Struct):
    identity: int
    result: StepResult
    changes: Changes
    variables_used: set[str]


_ENCODE = msgspec.msgpack.Encoder().encode
_DECODE_ENTRY, _DECODE_LOAD, _DECODE_RESULT = (
    msgspec.msgpack.Decoder(kind).decode for kind in (_Entry, _Load, _Result)
)


class SavedImports:
    def __init__(self, cache: Cache, key: str, surroundings: Surroundings) -> None:
        """`key` stands for all that is the same for every import: the Python, and the model."""
        self._cache, self._key, self._surroundings = cache, key, surroundings
        stored = cache.get(key)
        self._contents = msgspec.msgpack.decode(stored, type=_Contents) if stored else _Contents()
        if (
            self._contents.questions[_MOST_QUESTIONS:]
            or len(self._contents.entries) > _MOST_IMPORTS
        ):
            self._contents = _Contents()
        self._holding: set[int] = set()
        """The numbers of the questions that still have their answer."""
        self._numbers: dict[Question, int] = {}
        self._by_digest: dict[int, int] | None = None
        self._has_changed = False

    def replay(self, step: str, loader: LoaderCalls) -> TakenStep | None:
        """Make the loads of `step` again. None if anything differs, and `loader` is then spoilt."""
        if (stored := self._contents.entries.get(step)) is None:
            return None
        entry = _DECODE_ENTRY(stored)
        for number in set(array("I", entry.questions)) - self._holding:
            question, digest = self._contents.questions[number]
            if self._surroundings.digest(question) != digest:
                return None
            self._holding.add(number)
        if not loader.repeat(entry.calls):
            return None
        loads = tuple(
            Load(outcome=loader.answers[call], **msgspec.structs.asdict(_DECODE_LOAD(load)))
            for call, load in entry.loads
        )
        result = StepResult(loads=loads, **msgspec.structs.asdict(_DECODE_RESULT(entry.result)))
        return TakenStep(entry.identity, result, entry.changes, entry.variables_used)

    def identity(self, step: str, asked: set[Question], loader: LoaderCalls) -> int:
        answers = sum(map(self._surroundings.digest, asked))
        text = repr((step, answers, loader.calls))
        return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))

    def keep(self, step: str, done: TakenStep, asked: set[Question], loader: LoaderCalls) -> None:
        if self._cache.folder is None:
            return
        calls = {id(each): n for n, each in enumerate(loader.answers) if isinstance(each, Outcome)}
        with suppress(UnicodeEncodeError):  # MessagePack cannot hold a name that is not UTF-8
            for question in asked.difference(self._numbers):
                self._numbers[question] = self._number_of(question)
            entry = _Entry(
                done.identity,
                array("I", map(self._numbers.__getitem__, asked)).tobytes(),
                loader.calls,
                [(calls[id(load.outcome)], _stored(_Load, load)) for load in done.result.loads],
                _stored(_Result, done.result),
                done.changes,
                done.variables_used,
            )
            self._contents.entries[step] = msgspec.Raw(_ENCODE(entry))
            self._has_changed = True

    def forget_answers(self) -> None:
        """Some questions have other answers from now on."""
        self._holding.clear()
        self._numbers.clear()

    def save(self) -> None:
        if self._has_changed:
            self._cache.put(self._key, _ENCODE(self._contents))
            self._has_changed = False

    def _number_of(self, question: Question) -> int:
        questions, digest = self._contents.questions, self._surroundings.digest(question)
        if self._by_digest is None:
            self._by_digest = {each: number for number, (_, each) in enumerate(questions)}
        if digest not in self._by_digest:
            _ENCODE(question)  # so that one bad name costs only its own import
            self._by_digest[digest] = len(questions)
            questions.append((question, digest))
        return self._by_digest[digest]


def _stored(kind: Any, value: object) -> msgspec.Raw:
    return msgspec.Raw(_ENCODE(kind(*(getattr(value, name) for name in kind.__struct_fields__))))
