"""The references of a process that bind elsewhere than they would alone.

Alone, a file takes each symbol from the first of its own dependencies that has it. Another file can
take that place for one of four reasons. A working process has thousands of such references, so a
rebinding is no fault by itself: `splits.py` says which ones are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from symgraph.binary.record import Format
from symgraph.binary.symbols import Rows, SymbolTable, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.image import ALREADY_LOADED, Image
from symgraph.loader.process import Binding, Process
from symgraph.simulate.conflicts.interposition import Reason
from symgraph.simulate.conflicts.units import Role, role_of, unit_of
from symgraph.simulate.world import World


class Moved(NamedTuple):
    name: str
    unit: str
    role: Role
    differs: bool
    """Its two definitions have different sizes."""
    is_unique: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Rebinding:
    """References of `user` that go to `winner`, and would alone go to `loser`."""

    user: Image
    winner: Image
    loser: NativeFile
    reason: Reason
    won: Rows
    lost: Rows
    """The two files' exports, row for row."""

    @cached_property
    def names(self) -> list[str]:
        return self.winner.binary.exports.names(self.won)

    @cached_property
    def moved(self) -> list[Moved]:
        assert self.loser.binary
        return compared(self.winner.binary.exports, self.won, self.loser.binary.exports, self.lost)


def compared(theirs: SymbolTable, won: Rows, ours: SymbolTable, lost: Rows) -> list[Moved]:
    """Of two files' definitions, row for row, those for which it can matter whose is used."""
    traits, differs = ours.traits[lost], theirs.sizes[won] != ours.sizes[lost]
    # Some builds make inline functions strong. Then the other copy shows what they are.
    traits |= theirs.traits[won] & np.uint16(Trait.WEAK)
    (rows,) = (differs | (traits & np.uint16(Trait.WEAK | Trait.CONSTANT) == 0)).nonzero()
    facts = zip(theirs.names(won[rows]), traits[rows].tolist(), differs[rows].tolist(), strict=True)
    return [
        Moved(name, unit_of(name) or "", role, differs, bool(traits & Trait.UNIQUE.value))
        for name, traits, differs in dict.fromkeys(facts)
        if (role := role_of(name, traits, differs))
    ]


class Bindings:
    """Where the references of one process go. Each file is worked out when it is asked for."""

    def __init__(self, world: World, process: Process) -> None:
        self.world = world
        self.process = process
        self.of = cache(process.bindings)
        self.closure = cache(process.closure)
        self.rebindings = cache(self._rebindings)
        self._global = set(process.global_images())

    def libraries_of(self, image: Image) -> list[Image]:
        """Those that it names itself."""
        return [link.image for link in self.process.links[image] if link.image]

    def users_of(self, image: Image) -> list[Image]:
        return self._users.get(image, [])

    def root_of(self, image: Image) -> Image:
        """The file whose load brought `image` in."""
        while image.parent and image.parent in self.process.links:
            image = image.parent
        return image

    def place_of_load(self, file: NativeFile) -> int:
        """A number that is higher for a file of a later load."""
        return self._places[file]

    @cached_property
    def _places(self) -> dict[NativeFile, int]:
        order = {image: place for place, image in enumerate(self.process.links)}
        return {image.file: order[self.root_of(image)] for image in order}

    @cached_property
    def _users(self) -> dict[Image, list[Image]]:
        users: dict[Image, list[Image]] = {}
        for image in self.process.links:
            for library in self.libraries_of(image):
                users.setdefault(library, []).append(image)
        return users

    def _rebindings(self, user: Image) -> list[Rebinding]:
        own, replaced = self.closure(user), self._replaced_libraries(user)
        # In other formats an import names its library, so it is right wherever that is.
        has_flat_scope = user.binary.target.format is Format.ELF
        found: list[Rebinding] = []
        for binding in self.of(user):
            winner = binding.provider
            if meant := replaced.get(winner):
                found += self._taken_from([meant], user, binding, Reason.SONAME)
            elif has_flat_scope or winner not in own:
                earlier = own[: own.index(winner)] if winner in own else own
                found += self._taken_from([image.file for image in earlier], user, binding, None)
        return found

    def _taken_from(
        self, files: list[NativeFile], user: Image, binding: Binding, reason: Reason | None
    ) -> Iterator[Rebinding]:
        """The part of `binding` for which one of `files` has a definition too."""
        imports, rows, won = user.binary.imports, binding.imports, binding.exports
        for loser in files:
            assert loser.binary
            places, lost = _definitions(loser.binary.exports, imports, rows)
            if not len(places):
                continue
            yield Rebinding(
                user=user,
                winner=binding.provider,
                loser=loser,
                reason=reason or self._reason(user, binding.provider, won[places]),
                won=won[places],
                lost=lost,
            )
            rows, won = np.delete(rows, places), np.delete(won, places)

    def _reason(self, user: Image, winner: Image, won: Rows) -> Reason:
        if (winner.binary.exports.traits[won] & int(Trait.UNIQUE)).all():
            return Reason.UNIQUE
        came_together = self.root_of(winner) is self.root_of(user) is not self.process.program
        return (
            Reason.GLOBAL if winner in self._global and not came_together else Reason.FIRST_LOADER
        )

    def _replaced_libraries(self, user: Image) -> dict[Image, NativeFile]:
        """For each library that it got by its name, another that its own search finds."""
        environment, found = self.world.environment, {}
        for link in self.process.links[user]:
            name = link.dependency.name
            if link.image is None or link.via != ALREADY_LOADED:
                continue
            if all(file is link.image.file for file in environment.files_named(name)):
                continue
            alone = self.world.start.process.fork().open(name, caller=user).root
            if alone and alone.file is not link.image.file:
                found[link.image] = alone.file
        return found


def _definitions(exports: SymbolTable, imports: SymbolTable, rows: Rows) -> tuple[Rows, Rows]:
    """The positions in `rows` that `exports` can satisfy, each with the export's row."""
    places, own = exports.join(imports.keys[rows])
    if not len(places):
        return places, own
    wanted, offered = imports.version_keys[rows[places]], exports.version_keys[own]
    fits = (wanted == 0) | (offered == 0) | (wanted == offered)
    places, first = np.unique(places[fits], return_index=True)
    return places, own[fits][first]
