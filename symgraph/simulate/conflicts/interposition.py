"""References that bind to another package's copy of the code that they were linked against.

Working processes have thousands of these, so their number means nothing. Two counts predict harm:
the symbols whose two definitions differ in size, not counting boilerplate, and the unique symbols.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from symgraph.binary.symbols import Rows, SymbolTable, Trait
from symgraph.environment.environment import Environment
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.loader.process import Mode, Process
from symgraph.python.loads import Load
from symgraph.simulate.evidence import Interposition, Overlap, Reach
from symgraph.simulate.world import Run

MANY_SYMBOLS = 50
"""Working environments reach 15 differing symbols in a pair of files. Crashes start at 76."""
_FEW_SYMBOLS = 10

_BOILERPLATE = re.compile(
    r"_?_Z(?:T[ISVTHC]|T[hv][\dn_]+|GV|Z)*[PK]*N?K?[RO]?(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)"
    r"|_?_Z(?:n[wa]|d[la])"
    r"|_?(?:[mc]alloc|realloc|free|(?:posix_)?memalign|aligned_alloc|_init|_fini|_e(?:nd|data)|__bss_start)$"
)
"""The C++ library's templates, the allocation functions and the linker's markers."""


def is_harmful(overlap: Overlap) -> bool:
    has_other_layout = isinstance(overlap, Interposition) and overlap.has_other_layout
    return has_other_layout or max(overlap.differing, overlap.unique) >= MANY_SYMBOLS


def in_different_packages(first: NativeFile, second: NativeFile, environment: Environment) -> bool:
    """Whether two files belong to different packages. An unowned file is a package of its own."""
    return (environment.owner(first) or first) != (environment.owner(second) or second)


def compare(winner: NativeFile, loser: NativeFile, pairs: tuple[Rows, Rows]) -> Overlap:
    """Compare two files' definitions. `pairs` holds the matching rows of their export tables."""
    assert winner.binary and loser.binary
    won, lost = winner.binary.exports, loser.binary.exports
    first = np.unique(won.keys[pairs[0]], return_index=True)[1]
    names = won.names(pairs[0][first])
    significant = [index for index, name in enumerate(names) if not _BOILERPLATE.match(name)]
    won_rows, lost_rows = (rows[first[significant]] for rows in pairs)
    return Overlap(
        winner=winner,
        loser=loser,
        names=tuple(sorted(names[index] for index in significant)),
        differing=int((won.sizes[won_rows] != lost.sizes[lost_rows]).sum()),
        unique=int(won.has(Trait.UNIQUE)[won_rows].sum()),
    )


def interpositions(
    run: Run, reach: Reach, losers: frozenset[NativeFile] | None = None
) -> list[Interposition]:
    """The interpositions in a process, one for each pair of files. `losers` limits the search."""
    environment, process = run.world.environment, run.process
    closure = cache(process.closure)
    pairs: dict[tuple[Image, Image], list[tuple[Rows, Rows]]] = defaultdict(list)
    kept: Counter[Image] = Counter()
    for image in process.links:
        if losers is None or any(needed.file in losers for needed in closure(image)):
            for winner, loser, rows in _rebound_references(image, process, closure, kept):
                pairs[winner, loser].append(rows)

    found = []
    for (winner, loser), batches in pairs.items():
        is_intended = winner in closure(loser) or loser in closure(winner)
        if is_intended or not in_different_packages(winner.file, loser.file, environment):
            continue
        won, lost = (np.concatenate(column) for column in zip(*batches, strict=True))
        overlap = compare(winner.file, loser.file, (won, lost))
        if not overlap.names or (
            not overlap.differing
            and environment.filesystem.are_identical(winner.file.path, loser.file.path)
        ):
            continue
        bindings = _count_among(winner.binary.exports, won, overlap.names)
        # Builds of the same source have equal sizes. With few symbols, sizes may match by chance.
        is_other_code = overlap.differing > 0 or len(overlap.names) < _FEW_SYMBOLS
        found.append(
            Interposition(
                **vars(overlap),
                bindings=bindings,
                is_takeover=is_other_code and bindings > kept[loser],
                run=run,
                reach=reach,
                global_load=global_load(run, winner),
            )
        )
    return found


def _rebound_references(
    image: Image, process: Process, closure: Callable[[Image], list[Image]], kept: Counter[Image]
) -> Iterator[tuple[Image, Image, tuple[Rows, Rows]]]:
    """Yield (winner, loser, export rows) for `image`. Count its normal bindings in `kept`."""
    own = closure(image)
    for binding in process.bindings(image):
        if binding.provider in own:
            kept[binding.provider] += len(binding.imports)
            continue
        keys, won = image.binary.imports.keys[binding.imports], binding.exports
        for loser in own:
            positions, lost = loser.binary.exports.join(keys)
            if len(positions):
                positions, first = np.unique(positions, return_index=True)
                yield binding.provider, loser, (won[positions], lost[first])
                keys, won = np.delete(keys, positions), np.delete(won, positions)


def _count_among(exports: SymbolTable, rows: Rows, names: tuple[str, ...]) -> int:
    wanted = set(names)
    return sum(name in wanted for name in exports.names(rows))


def global_load(run: Run, image: Image) -> Load | None:
    for stage in run.history():
        for load in stage.result.loads:
            root = None if load.outcome.failures else load.outcome.root
            if root and Mode.GLOBAL in load.mode and image in run.process.closure(root):
                return load
    return None
