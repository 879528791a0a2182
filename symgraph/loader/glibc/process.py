"""A process under glibc.

Start-up and dlopen go through the same phases: map every file, check versions, check the processor
level, relocate. The first phase that fails ends the load.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import replace

from symgraph.binary.record import Kind
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, SymbolsNotFound
from symgraph.loader.glibc.binding import UniqueTable, all_but_calls, calls, every_row, without
from symgraph.loader.glibc.installation import GlibcInstallation
from symgraph.loader.glibc.load import GlibcLoad
from symgraph.loader.glibc.mapping import GlibcMapper, prefixed
from symgraph.loader.glibc.relocation import LINK_TIME, Relocation
from symgraph.loader.glibc.tls import lay_out
from symgraph.loader.glibc.verify import wants_executable_stack
from symgraph.loader.image import Image, Links
from symgraph.loader.process import Binding, Mode, Outcome
from symgraph.loader.startup import LinuxProcess


class GlibcProcess(LinuxProcess):
    def __init__(self, program: Image, glibc: GlibcInstallation) -> None:
        super().__init__(program)
        self._glibc = glibc
        self._host = host = glibc.host
        self._bind_now = bool(host.machine.variables.get("LD_BIND_NOW"))
        self._known: dict[str | NativeFile, Image] = {}
        self._global_scope: tuple[Image, ...] = (program,)
        self._tls = lay_out([], host)
        self._stack_executable = wants_executable_stack(program.binary, host) or (
            host.tunable("glibc.rtld.execstack", 1) == 2
        )
        self._history: list[tuple[GlibcLoad, tuple[Image, int] | None]] = []
        """Each load that reached relocation, and where it failed if it did."""
        self._unique: UniqueTable = {}
        self._replayed = 0

    def start(self) -> Outcome:
        program, mapper = self.program, self._mapper(starting=True)
        mapper.enter(program)
        if program.binary.kind is Kind.LIBRARY:
            # A real program is mapped by the kernel, and the loader does not know its file.
            mapper.enter(program, program.file, program.path)
        if interpreter := self._host.interpreter:
            mapper.enter(interpreter, interpreter.path, interpreter.file)
        preloads, warnings = self._preload(mapper)
        self.links = mapper.map_all([program, *preloads], {})
        self._global_scope = tuple(self.links)
        self._stack_executable = mapper.stack_executable
        self._tls = lay_out(self.links, self._host)
        load = self._load(program, dict(self.links), Mode.LAZY, starting=True)
        needing_lookup = self._glibc.needing_lookup(load.links, self.program)
        failures = prefixed(
            f"{program.path}: error while loading shared libraries: ", mapper.failures
        )
        if not failures:
            failures, complaints = self._check_versions(load, needing_lookup)
            failures = prefixed(f"{program.path}: ", failures) or self._check_processor(load)
            warnings += prefixed(f"{program.path}: ", complaints)
        relocation = Relocation(self._tls) if failures else self._relocate(load, needing_lookup)
        self._history.append((load, None))
        return Outcome(
            root=program,
            links=load.links,
            failures=tuple(failures or self._fatal(relocation.failures)),
            warnings=(*warnings, *self._fatal(relocation.deferred)),
            unchecked=(*mapper.unchecked, *relocation.unchecked),
        )

    def open(self, name: str, mode: Mode = Mode.NOW, caller: Image | None = None) -> Outcome:
        if not name:
            return Outcome(root=self.program)
        mapper = self._mapper(starting=False)
        root = mapper.map_root(name, caller or self.program, Mode.NOLOAD in mode)
        if root is None:
            return Outcome(
                root=None, failures=tuple(mapper.failures), unchecked=tuple(mapper.unchecked)
            )
        load = self._load(root, mapper.map_all([root], self.links), mode)
        self._stack_executable = mapper.stack_executable
        needing_lookup = (
            [] if mapper.failures else self._glibc.needing_lookup(load.links, self.program)
        )
        failures = (
            mapper.failures
            or self._check_versions(load, needing_lookup)[0]
            or self._check_processor(load)
        )
        relocation = Relocation(self._tls)
        if not failures:
            relocation = self._relocate(load, needing_lookup)
            failures = relocation.failures
            self._history.append((load, relocation.stop))
        if failures:
            self._known = mapper.known_after_failure(load.links)
        else:
            self.links.update(load.links)
            self._tls = relocation.tls
            if Mode.GLOBAL in mode:
                self._global_scope = tuple(dict.fromkeys(self._global_scope + load.local_scope))
        return Outcome(
            root=root,
            links=load.links,
            failures=tuple(failures),
            warnings=tuple(self._fatal(relocation.deferred)),
            unchecked=(*mapper.unchecked, *relocation.unchecked),
        )

    def unload(self, images: Set[Image]) -> None:
        """Forget the images that a real dlclose removed."""
        self.links = {image: links for image, links in self.links.items() if image not in images}
        self._known = {name: image for name, image in self._known.items() if image not in images}
        self._global_scope = tuple(image for image in self._global_scope if image not in images)

    def bindings(self, image: Image) -> list[Binding]:
        binder = self._glibc.binder
        for load, stop in self._history[self._replayed :]:
            binder.replay(load, stop, self._unique)
        self._replayed = len(self._history)
        loads = [load for load, stop in self._history if stop is None]
        first = next((index for index, load in enumerate(loads) if image in load.links), None)
        if first is None:
            return []
        load = loads[first]
        if not load.defers_calls(image):
            return binder.bind(image, every_row, load.providers(image), self._unique)
        at_once = binder.bind(image, all_but_calls, load.providers(image), self._unique)
        scope = self._present_scope(image, loads[first:])
        late = binder.bind(image, calls, scope, self._unique)
        for failing in self._glibc.relocator.named_files.failing(image, self._known, scope):
            late = without(late, failing.rows)
        return at_once + late

    def global_images(self) -> list[Image]:
        return list(self._global_scope)

    def _present_scope(self, image: Image, loads: Sequence[GlibcLoad]) -> list[Image]:
        """The scope of a lazy call. Each later dlopen that included `image` has extended it."""
        scope = list(loads[0].scope(image, self._global_scope))
        if not loads[0].starting:
            for later in loads[1:]:
                if image in later.local_scope:
                    scope += later.local_scope
        return scope

    def _mapper(self, starting: bool) -> GlibcMapper:
        return GlibcMapper(
            host=self._host,
            search=self._glibc.search,
            refusal=self._glibc.refusal,
            program=self.program,
            known=self._known,
            starting=starting,
            stack_executable=self._stack_executable,
        )

    def _load(self, root: Image, links: Links, mode: Mode, starting: bool = False) -> GlibcLoad:
        return GlibcLoad(
            root=root,
            links=links,
            earlier=self.links,
            global_scope=self._global_scope,
            version=self._host.version,
            starting=starting,
            lazy=Mode.LAZY in mode and not self._bind_now,
            deepbind=Mode.DEEPBIND in mode,
        )

    def _preload(self, mapper: GlibcMapper) -> tuple[list[Image], list[Failure]]:
        """The preloaded images, and a warning for each that could not be loaded."""
        machine = self._host.machine
        sources = {
            "LD_PRELOAD": re.findall("[^ :]+", machine.variables.get("LD_PRELOAD", "")),
            "/etc/ld.so.preload": self._host.preloads,
        }
        images, complaints = [], []
        for source, names in sources.items():
            for name in names:
                loaded = set(self._known.values())
                image = mapper.map_root(machine.files.filesystem.locate(name), self.program)
                if image and image not in loaded:
                    images.append(image)
                if mapper.failures:
                    failure = mapper.failures.pop()
                    cause = f" ({_bare_text(failure)})" if self._host.version > (2, 17) else ""
                    text = f"object '{name}' from {source} cannot be preloaded{cause}"
                    message = f"ERROR: ld.so: {text}: ignored."
                    complaints.append(replace(failure, message=message))
        return images, complaints

    def _check_versions(
        self, load: GlibcLoad, needing_lookup: list[Image]
    ) -> tuple[list[Failure], list[Failure]]:
        failures, complaints = [], []
        for image in needing_lookup:
            fatal, tolerated = self._glibc.versions.check(image, load.links[image], self._known)
            failures += fatal
            complaints += tolerated
        return failures, complaints

    def _check_processor(self, load: GlibcLoad) -> list[Failure]:
        level = self._host.cpu.level
        if not level or not self._host.checks_isa_level:
            return []
        if all(image.binary.elf.isa_level <= level for image in load.links):
            return []
        return [
            FileRefused(
                message=f"{image.path}: CPU ISA level is lower than required",
                requester=image.parent,
                file=image.file,
                reason=f"needs an x86-64-v{image.binary.elf.isa_level} CPU, and this is v{level}",
            )
            for image in load.relocation_order
            if image.binary.elf.isa_level > level
        ]

    def _relocate(self, load: GlibcLoad, needing_lookup: list[Image]) -> Relocation:
        return self._glibc.relocator.relocate(load, needing_lookup, self._known, self._tls)

    def _fatal(self, failures: list[Failure]) -> list[Failure]:
        """Word failed lookups as the loader does when they end the process."""
        worded = []
        for failure in failures:
            if isinstance(failure, SymbolsNotFound):
                old = failure.message.endswith(LINK_TIME)
                occasion = "relocation error" if old else "symbol lookup error"
                failure = replace(
                    failure, message=f"{self.program.path}: {occasion}: {failure.message}"
                )
            worded.append(failure)
        return worded


def _bare_text(failure: Failure) -> str:
    """The loader's words without the file's name before them and the errno after."""
    text = failure.message.partition(": ")[2]
    return text if text.startswith("wrong ELF class") else text.partition(": ")[0]
