"""Running a module: the statements that its outline picks now, and any other when it is needed."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from symgraph.runtime.python.context import Context, Frame, Jump
from symgraph.runtime.python.importer import Importer
from symgraph.runtime.python.interpreter import attributes, calls, expressions, statements
from symgraph.runtime.python.interpreter.variables import resolve
from symgraph.runtime.python.library import built_ins, importing, metadata, native, paths, system
from symgraph.runtime.python.reading.effects import Effects
from symgraph.runtime.python.reading.outline import mentions_load
from symgraph.runtime.python.reading.sources import SourceFile, absolute_name
from symgraph.runtime.python.requests import CarryOn, CountOn, OpenLibrary
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    ExhaustedError,
    ModelledError,
    Module,
    Value,
)

_STEPS = 50_000
_PUT_OFF_STEPS = 2000
_MAX_IDLE_CALLS = 25
_MAX_FRAMES = 60
_MAX_STAR_MODULES = 200
# A longer definition that mentions no load is not worth parsing for the sake of a value.
_MAX_INERT_BYTES = 12_000
_MAX_CASUAL_BYTES = 5000
_MODELS = {
    name: model
    for part in (built_ins, importing, metadata, native, paths, system)
    for name, model in part.MODELS.items()
}


def run_module(importer: Importer, module: Module) -> None:
    if module.source:
        _Interpreter(importer, _MODELS).run_module(module, module.source)


class _Interpreter(Context):
    def run_block(self, body: Sequence[ast.stmt], frame: Frame) -> Jump | None:
        return statements.run_block(self, body, frame)

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        return expressions.evaluate(self, node, frame)

    def attribute(self, value: Value, name: str) -> Value:
        return attributes.attribute(self, value, name)

    def call(self, function: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        return calls.call(self, function, arguments, keywords)

    def global_value(self, module: Module, name: str, before: int | None = None) -> Value:
        value = self._own_value(module, name, before)
        if value is not UNBOUND or module.source is None or name.startswith("_"):
            return value
        # Breadth first, as star imports may form cycles.
        queue = [module]
        for importer in queue:
            if len(queue) > _MAX_STAR_MODULES:
                return UNKNOWN
            queue += [star for star in reversed(importer.stars) if star not in queue]
            if importer is not module and importer.source and not importer.standard:
                value = self._own_value(importer, name, None)
                if value is not UNBOUND:
                    return value
        return self._from_opaque_star(queue[1:], name)

    def run_module(self, module: Module, source: SourceFile) -> None:
        frame = Frame(module, module.variables)
        self.frames.append(frame)
        package = module.package
        idle: dict[tuple[str, ...], int] = defaultdict(int)
        try:
            for index, line, target, detail in source.outline.steps:
                module.position, frame.line = index, line
                try:
                    if target:
                        name = absolute_name(target, package) if target[0] == "." else target
                        self._import(name, detail, module, line)
                    elif self._must_run(self.installation.tracer.of(detail, package)):
                        self._run_unless_idle(module, source, index, tuple(detail), idle)
                except ModelledError as error:
                    self._carry_on(error)
        finally:
            module.position = len(source.outline.starts)
            self._forget_loaded_marks()

    def _import(self, name: str, names: list[str], module: Module, line: int) -> None:
        """A plain import. Its names are bound only if they are read."""
        imported = self.importer.request(
            name, None if module.standard else (module.file or "", line)
        )
        if names and imported.folders:
            importing.import_submodules(self, imported, names)
        if names == ["*"]:
            module.stars.append(imported)

    def _must_run(self, effects: Effects) -> bool:
        self.is_loading = effects.loads
        if effects.loads or effects.imports_any:
            return True
        if not all(map(self.importer.state.modules.__contains__, effects.imports)):
            return True
        if names := tuple(name for name in effects.imports if name not in self.run.imported):
            self.request(CountOn(names))
        return False

    def _run_unless_idle(
        self,
        module: Module,
        source: SourceFile,
        index: int,
        leads: tuple[str, ...],
        idle: dict[tuple[str, ...], int],
    ) -> None:
        """A helper that has imported nothing new many times in a row is not there to import."""
        if self.is_loading or idle[leads] < _MAX_IDLE_CALLS:
            imported = len(self.run.imported)
            self._run_now(module, source, index)
            idle[leads] = idle[leads] + 1 if len(self.run.imported) == imported else 0

    def _run_now(self, module: Module, source: SourceFile, index: int) -> None:
        module.done.add(index)
        body = source.parse(index)
        if body is None:
            self.unfollowed("the statement is not valid in the Python that runs symgraph")
        elif not self._run_statement(module, body, index, _STEPS):
            self.unfollowed("the statement takes too many steps to follow")

    def _run_statement(self, module: Module, body: list[ast.stmt], index: int, steps: int) -> bool:
        """Whether it ran to its end within bounds."""
        frame = Frame(module, module.variables, position=index)
        outer_steps, self.steps = self.steps, steps
        self.frames.append(frame)
        try:
            self.run_block(body, frame)
        except (ExhaustedError, RecursionError):
            return False
        finally:
            self.frames.pop()
            self.steps = outer_steps
        return True

    def _carry_on(self, error: ModelledError) -> None:
        """Let an exception end the module only if it is sure to."""
        if error.is_native:
            raise error
        if error.firm:
            try:
                self.request(CarryOn("ImportError" in error.kinds))
            except ModelledError:
                raise error from None
            if error.missed:
                self.importer.log.missed[error.missed] = not self.importer.doubts

    def _forget_loaded_marks(self) -> None:
        """Undo what this run wrote into other modules, if it loaded a library.

        A helper may note that its library is loaded. Modules are shared by sessions, and in the
        next one it is not.
        """
        if self.overwritten and any(isinstance(event[0], OpenLibrary) for event in self.run.trace):
            for table, name, earlier in reversed(self.overwritten):
                if table is not self.run.module.variables and earlier in (None, False):
                    table[name] = earlier

    def _own_value(self, module: Module, name: str, before: int | None) -> Value:
        if module.source and (name != "__path__" or name in module.variables):
            limit = module.position if before is None else before
            for index in module.source.binders(name):
                is_due = module.bound_at.get(name, -1) < index < limit
                if is_due and index not in module.done:
                    if not self._is_worth_parsing(module.source, index):
                        return UNKNOWN
                    self._catch_up(module, module.source, index, name)
        if name in module.variables:
            return resolve(self, module.variables, name)
        return _implicit(module, name)

    def _is_worth_parsing(self, source: SourceFile, index: int) -> bool:
        if len(self.frames) > _MAX_FRAMES:
            return False
        start, end = source.outline.starts[index : index + 2]
        if end - start < _MAX_CASUAL_BYTES:
            return True
        if not self.is_thorough():
            return source.text.statement(index).startswith(("from", "if", "try"))
        return end - start < _MAX_INERT_BYTES or mentions_load(source.text.statement(index))

    def _catch_up(self, module: Module, source: SourceFile, index: int, name: str) -> None:
        """Run a statement that was put off, because it may bind `name`."""
        module.done.add(index)
        body = source.parse(index)
        # It is its own module's code, so the `try` of the module that asks is not around it.
        guards, self.importer.guards = self.importer.guards, self.run.guards
        marks = len(self.overwritten)
        try:
            with suppress(ModelledError):
                if body and self._run_statement(module, body, index, _PUT_OFF_STEPS):
                    return
            module.variables[name] = UNKNOWN
        finally:
            self.importer.guards = guards
            del self.overwritten[marks:]

    def _from_opaque_star(self, stars: list[Module], name: str) -> Value:
        """A name that may have come from the standard library or from an extension."""
        for star in stars:
            if star.standard and self._is_modelled(f"{star.name}.{name}"):
                return self.attribute(star, name)
        is_opaque = any(star.standard or star.source is None for star in stars)
        return UNKNOWN if is_opaque and f"builtins.{name}" not in self.models else UNBOUND

    def _is_modelled(self, name: str) -> bool:
        is_constant = system.constant(self, name) not in (None, UNBOUND)
        return is_constant or name in self.models or name in native.LOADERS


def _implicit(module: Module, name: str) -> Value:
    """The variables that the import system gives every module."""
    match name:
        case "__name__":
            return module.name
        case "__package__":
            return module.package
        case "__file__":
            return module.file
        case "__path__" if module.folders is not None:
            return module.folders
        case "__spec__":
            return importing.spec_of(module.name, module.file, module.folders)
    return UNBOUND
