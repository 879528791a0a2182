"""All that the model reads of the disk and of the variables, as questions with plain answers.

Each question is noted as it is asked. So we know all that an import depends on, and a later scan
can ask the same questions again to learn whether it would go the same way.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import xxhash
from packaging.utils import canonicalize_name

from symgraph.environment.filesystem import FileSystem
from symgraph.loader.windows.disk import CaseBlindDisk
from symgraph.python.finder import Finder, FoundModule

Question = tuple[Any, ...]
"""The name of a method of `Surroundings`, and its arguments."""
_Method = TypeVar("_Method", bound=Callable[..., Any])

_MOST_MODULES_IF_SMALL = 150


def _question(method: _Method) -> _Method:
    name = method.__name__

    @wraps(method)
    def ask(self: "Surroundings", *arguments: Any) -> Any:
        key = (name, *arguments)
        if key not in self._answers:
            self._answers[key] = method(self, *arguments)
        self.asked.add(key)
        return self._answers[key]

    return cast("_Method", ask)


class Surroundings:
    def __init__(
        self, filesystem: FileSystem, finder: Finder, variables: Mapping[str, str]
    ) -> None:
        self.asked: set[Question] = set()
        """The questions so far. Whoever wants its own puts a new set here."""
        self.lost: set[str] = set()
        """The extension modules that were installed and are gone."""
        self._filesystem = filesystem
        self._finder = finder
        self._variables = variables
        self._answers: dict[Question, Any] = {}
        self._digests: dict[Question, int] = {}

    def digest(self, question: Question) -> int:
        """A hash of a question with today's answer. It does not count as asked."""
        if question not in self._digests:
            if question not in self._answers:
                method = getattr(type(self), question[0]).__wrapped__
                self._answers[question] = method(self, *question[1:])
            text = repr((question, self._answers[question]))
            self._digests[question] = xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))
        return self._digests[question]

    def note_lost(self, modules: Iterable[str]) -> None:
        self.lost.update(modules)
        self._forget("lost_in")

    def set_search_path(self, folders: list[str]) -> None:
        if folders != self._finder.search_path:
            self._finder.set_search_path(folders)
            self._forget("locate")

    def _forget(self, name: str) -> None:
        for known in (self._answers, self._digests):
            for question in [each for each in known if each[0] == name]:
                del known[question]

    @_question
    def find(self, name: str, *folders: str) -> FoundModule | None:
        return self._finder.find(name, folders)

    @_question
    def locate(self, name: str) -> FoundModule | None:
        return self._finder.locate(name)

    @_question
    def other_abi(self, name: str, *folders: str) -> str | None:
        return self._finder.other_abi(name, folders)

    @_question
    def stems(self, *folders: str) -> Mapping[str, None]:
        """The names in a package's folders, up to their first dot. Bytecode changes nothing."""
        return dict.fromkeys(sorted(self._finder.stems(*folders) - {"__pycache__"}))

    @_question
    def lost_in(self, package: str) -> list[str]:
        return sorted(name for name in self.lost if name.rpartition(".")[0] == package)

    @_question
    def is_large(self, package: str) -> bool:
        """Whether a top-level package has too many modules to follow every call in each."""
        found = self._finder.locate(package)
        folders, modules = list(found.folders if found else ()), 0
        for folder in folders:
            for name, entry in self._filesystem.entries(folder).items():
                modules += name.endswith(".py")
                is_package = name.isidentifier() and name not in ("__pycache__", "tests")
                if is_package and entry.is_dir(follow_symlinks=False):
                    folders.append(os.path.join(folder, name))
            if modules > _MOST_MODULES_IF_SMALL:
                return True
        return False

    @_question
    def version_of(self, path: str) -> str | None:
        """It changes whenever the file's text does. Ask this before you read the file."""
        with suppress(OSError):
            return self._filesystem.fingerprint(path) or self._filesystem.checksum(path)
        return None

    @_question
    def real(self, path: str) -> str | None:
        return self._filesystem.real(path)

    @_question
    def is_dir(self, path: str) -> bool:
        return self._filesystem.is_dir(path)

    @_question
    def is_file(self, path: str) -> bool:
        return self._filesystem.is_file(path)

    @_question
    def exists_in_any_case(self, path: str) -> bool:
        return bool(CaseBlindDisk(self._filesystem).spellings(path))

    @_question
    def names_in(self, folder: str, start: str = "") -> list[str]:
        """With `start`, a new file of another name does not change the answer."""
        return [name for name in self._filesystem.entries(folder) if name.startswith(start)]

    @_question
    def records_in(self, folder: str, project: str) -> list[str]:
        """The folders of installed packages' records. With a canonical name, only that one's."""
        records = (name for name in self._filesystem.entries(folder) if name.endswith("-info"))
        return [name for name in records if not project or _project_of(name) == project]

    @_question
    def variable(self, name: str) -> str | None:
        return self._variables.get(name)

    @_question
    def all_variables(self) -> list[tuple[str, str]]:
        return sorted(self._variables.items())

    @_question
    def variable_for_a_load(self, name: str) -> None:
        """Only a note, which the report needs: the code read it on its way to a load."""


def _project_of(record: str) -> str:
    return canonicalize_name(os.path.splitext(record)[0].partition("-")[0])


def arguments_of(kind: str, questions: Iterable[Question]) -> set[str]:
    return {question[1] for question in questions if question[0] == kind}
