"""The run of one module's code: its frames, its allowance of steps, and its way out."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

from symgraph.runtime.python.importer import Importer
from symgraph.runtime.python.requests import Request, Unfollowed
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    ExhaustedError,
    Line,
    ModelledError,
    Module,
    Value,
    exception_kinds,
)


class Jump(Enum):
    """How a block ended, if it did not just reach its end."""

    RETURN = auto()
    BREAK = auto()
    CONTINUE = auto()


@dataclass(eq=False, slots=True)
class Frame:
    """A function call, a class body or a module's top level."""

    module: Module
    variables: dict[str, Value]
    enclosing: tuple[dict[str, Value], ...] = ()
    position: int | None = None
    """At the top level, the number of the statement."""
    line: int = 0
    outer_names: dict[str, dict[str, Value]] = field(default_factory=dict)
    """Where each name declared `global` or `nonlocal` lives."""
    result: Value = UNBOUND
    journal: dict[str, Value] | None = None
    """In a branch that may not run, what each variable held before it."""
    may_have_left: list[Jump] = field(default_factory=list)
    """Jumps made in such branches, which put what follows in doubt."""
    failures: list[ModelledError] = field(default_factory=list)
    """The failed loads whose exceptions this call has caught."""
    on_yield: Callable[[Value], None] | None = None

    @property
    def scopes(self) -> tuple[dict[str, Value], ...]:
        """What a function defined here closes over."""
        return self.enclosing if self.position is not None else (self.variables, *self.enclosing)


class Context(ABC):
    """The abstract methods let each part of the interpreter call the others."""

    def __init__(self, importer: Importer, models: "Models") -> None:
        self.models = models
        self.importer = importer
        self.installation = importer.installation
        self.run = importer.runs[-1]
        self.frames: list[Frame] = []
        self.steps = 0
        self.is_loading = False
        """The running top-level statement leads to a call of the loader."""
        self.handling: list[ModelledError] = []
        self.last_error: ModelledError | None = None
        """A failed load that was reported by a return value."""
        self.environ: dict[str, Value] = {}
        """What the code has written to `os.environ`."""
        self.overwritten: list[tuple[dict[str, Value], str, Value]] = []
        """Attributes and global variables that functions have set, with their earlier values."""

    @abstractmethod
    def run_block(self, body: Sequence[ast.stmt], frame: Frame) -> Jump | None: ...

    @abstractmethod
    def evaluate(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def attribute(self, value: Value, name: str) -> Value:
        """UNBOUND if it surely has no such attribute."""

    @abstractmethod
    def call(
        self, function: Value, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def global_value(self, module: Module, name: str, before: int | None = None) -> Value:
        """A module's variable, as of the statement `before` or as of now. May be UNBOUND."""

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise ExhaustedError

    def is_thorough(self) -> bool:
        """Whether a load may hang on the values at hand, so that they are worth more effort."""
        source = self.run.module.source
        return self.is_loading or bool(source and source.mentions_load)

    @property
    def line(self) -> Line:
        """The line that is running."""
        return self.frames[-1].module.file or "", self.frames[-1].line

    @property
    def own_line(self) -> Line | None:
        """The innermost running line of the package being imported, past any helper elsewhere."""
        package = self.run.module.name.partition(".")[0]
        for frame in reversed(self.frames):
            if frame.module.name.partition(".")[0] == package and not frame.module.standard:
                return frame.module.file or "", frame.line
        return None

    def request(self, request: Request) -> Value:
        return self.importer.request(request, self.own_line)

    def unfollowed(self, reason: str, is_global: bool = False) -> Value:
        self.request(Unfollowed(self.own_line or self.line, reason, is_global))
        return UNKNOWN

    def fail(self, kind: str) -> Value:
        """Raise an exception if the module is ready for one. If not, the model is likely wrong."""
        if self.importer.guards > self.run.guards:
            raise ModelledError(exception_kinds(kind), firm=False)
        return UNKNOWN

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        """Run code that may not run. An exception that it raises goes no further."""
        self.importer.doubts += 1
        try:
            yield
        except ModelledError:
            pass
        finally:
            self.importer.doubts -= 1

    def overwrite(self, table: dict[str, Value], name: str, value: Value) -> None:
        """Set an attribute, or a variable outside the frame."""
        earlier = table.get(name, UNBOUND)
        self.overwritten.append((table, name, earlier))
        is_settled = self.importer.doubts == self.run.doubts or earlier in (UNBOUND, None)
        table[name] = value if is_settled else UNKNOWN


@dataclass(frozen=True)
class Call:
    """The call of a modelled function. A method's first argument is its object."""

    context: Context
    arguments: list[Value]
    keywords: dict[str, Value]

    def get(self, index: int, name: str = "", default: Value = UNKNOWN) -> Value:
        if index < len(self.arguments):
            return self.arguments[index]
        return self.keywords.get(name, default)


Models = dict[str, Callable[[Call], Value]]
"""Functions by their dotted names."""
