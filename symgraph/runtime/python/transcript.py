"""What the model answered in the last run, kept so that it need not be worked out again.

Reading Python is a third of a scan, and its result follows from what it is told: by the disk, the
variables and the loader. A transcript holds a run's requests in order, with all that it was told.
Nothing in it is taken on trust. Every listing, probe and source is checked before the first entry
is used, and every load is simulated anew and must fare as it did. From the first difference on,
the model runs as it would with no cache.
"""

import json
from collections.abc import Iterable
from dataclasses import astuple
from functools import cached_property
from typing import Any, NamedTuple

import xxhash

from symgraph.binary.cache import code_stamp
from symgraph.loader.image import Image
from symgraph.loader.process import Mode, Outcome, Process
from symgraph.model.finding import Source, Unchecked
from symgraph.runtime import loads
from symgraph.runtime.loads import Load, MissedModule, StepResult
from symgraph.runtime.python.installation import Installation
from symgraph.runtime.python.process_state import Calls, LoaderCall, call_loader, preload_could_cure


class Entry(NamedTuple):
    """Plain data, which comes back from the cache as a list."""

    request: str
    answer: Any
    variables: list[str]
    """Those that have had a say so far."""


class Transcript:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._entries: list[Entry] = []
        self._first_request = ""
        self._is_followed = True
        """Whether every entry so far is one of the last run's."""

    def __len__(self) -> int:
        return len(self._entries)

    def recall(self, request: str) -> Entry | None:
        """The last run's next entry, if that run is still a guide and made this very request."""
        self._first_request = self._first_request or request
        if self._is_followed and len(self) < len(self._last_run):
            entry = self._last_run[len(self)]
            return entry if entry.request == request else None
        return None

    def follow(self, entry: Entry) -> None:
        self._entries.append(entry)
        for name in entry.variables:
            self._installation.variable(name)

    def add(self, request: str, answer: Any) -> None:
        self._entries.append(Entry(request, answer, [*self._installation.variables_used]))
        self._is_followed = False

    def save(self) -> None:
        installation = self._installation
        sources = installation.sources.fingerprints()
        if not self._is_followed and all(sources.values()):
            # A variable may hold a secret, and caches get uploaded.
            variables = {
                name: digest((), text) for name, text in installation.variables_read.items()
            }
            told = installation.filesystem.testimony, variables, sources
            installation.sources.cache.put(self._key, json.dumps([*told, self._entries]).encode())

    @property
    def _key(self) -> str:
        """Commands that start differently do not displace each other's transcripts."""
        installation = self._installation
        code = f"{code_stamp(loads.__file__)}:{installation.sources.stamp}:{[*Mode]}"
        return f"transcript:{code}:{installation.python}:{installation.site}:{self._first_request}"

    @cached_property
    def _last_run(self) -> list[Entry]:
        installation = self._installation
        stored = installation.sources.cache.get(self._key)
        if stored is None:
            return []
        testimony, variables, sources, entries = json.loads(stored)
        holds = (
            all(
                digest((), installation.variables.get(name)) == was
                for name, was in variables.items()
            )
            and installation.filesystem.confirms(testimony)
            and installation.sources.are_unchanged(sources)
        )
        return list(map(Entry._make, entries)) if holds else []


def digest(images: Iterable[Image], facts: object) -> int:
    """One number for the files of some images, and anything else."""
    text = "\0".join([*[image.file.path for image in images], repr(facts)])
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def gist(outcome: Outcome | None) -> int | None:
    """All that the model can learn from a load."""
    if outcome is None:
        return None
    failures = [
        (type(each).__name__, each.message, each.requester is None, preload_could_cure(each))
        for each in outcome.failures
    ]
    return digest(outcome.links, failures)


def written(calls: Calls, result: StepResult) -> Any:
    """An import as plain data."""
    numbers = {outcome: number for number, (_, outcome) in enumerate(calls)}
    return {
        "calls": [(*call, gist(outcome)) for call, outcome in calls],
        "loads": [
            (
                numbers[load.outcome],
                *(line and astuple(line) for line in (load.source, load.mode_source)),
                (load.swallowed, load.certain, load.recovered),
            )
            for load in result.loads
        ],
        "error": result.error,
        "missed": list(map(astuple, result.missed)),
        "unchecked": list(map(astuple, result.unchecked)),
        "unfollowed_global": list(map(astuple, result.unfollowed_global)),
    }


def reenacted(answer: Any, process: Process) -> StepResult | None:
    """Make a written import's calls of the loader. None if one of them fares otherwise."""
    outcomes = []
    for *call, expected in answer["calls"]:
        outcomes.append(call_loader(process, LoaderCall(*call)))
        if gist(outcomes[-1]) != expected:
            return None
    made = []
    for number, source, mode_source, (swallowed, certain, recovered) in answer["loads"]:
        (name, mode, *_), outcome = answer["calls"][number], outcomes[number]
        assert outcome is not None
        made.append(
            Load(
                name=name,
                mode=Mode(mode),
                outcome=outcome,
                source=source and Source(*source),
                mode_source=mode_source and Source(*mode_source),
                swallowed=swallowed,
                certain=certain,
                recovered=recovered,
            )
        )
    return StepResult(
        loads=tuple(made),
        error=answer["error"],
        missed=tuple(
            MissedModule(name, source and Source(*source), *rest)
            for name, source, *rest in answer["missed"]
        ),
        unchecked=tuple(Unchecked(*each) for each in answer["unchecked"]),
        unfollowed_global=tuple(Source(*each) for each in answer["unfollowed_global"]),
    )
