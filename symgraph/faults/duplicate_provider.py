"""References bind to another package's copy of the code, or could."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import either
from symgraph.faults.base.context import Context, library_name
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles, sentence
from symgraph.faults.causes.stated import Conflict
from symgraph.model.action import manual, reorder_imports, unset_variable
from symgraph.model.groups import grouped
from symgraph.model.text import count, listed
from symgraph.simulate.conflicts.interposition import MANY_SYMBOLS
from symgraph.simulate.conflicts.runtimes import are_interchangeable
from symgraph.simulate.evidence import Interposition, Overlap, Reach
from symgraph.simulate.native.embedders import embeds_python

_NAMESPACE = re.compile(r"_?_Z(?:T[ISVTH]|T[hv][\dn_]+|GV|Z)*N[rVKRO]*([0-9]{1,3})")

_MOST_SYMBOLS = 200

Mechanism = Literal["global", "preload", "program", "unique", "order"]


class CodeInterposed(Fault, frozen=True):
    rule = "duplicate-provider"

    pairs: tuple[Interposition, ...]
    """The pairs of files affected, all between the same two packages in one process."""
    names: tuple[str, ...]
    mechanism: Mechanism
    packages: int
    """How many packages have a copy and get it mixed up."""
    version_check: str | None
    """The error that the loser prints when it finds another version of the winner."""

    def fix_even_as_warning(self, context: Context) -> bool:
        """No release of a package changes the host's copy."""
        return all(context.owner(pair.loser) for pair in self.pairs)

    def describe(self, words: Words) -> Wording:
        lead, names, variable = self.pairs[0], self.names, words.loader.PRELOAD
        winner, loser = words.who(lead.winner), words.who(lead.loser)
        if winner == loser:
            winner, loser = words.path(lead.winner), words.path(lead.loser)
        if self.mechanism == "global" and (load := lead.global_load):
            asker = (
                words.source(self.source)
                if self.source
                else f"Loading {os.path.basename(load.name)}"
            )
            whom = winner if self.packages == 2 else f"all {self.packages:,} copies"
            why, fix = f"{asker} asks for RTLD_GLOBAL.", f"load {whom} without RTLD_GLOBAL"
        elif self.mechanism == "preload":
            why = f"{variable} puts it before all others."
            fix = words.by(f"take it out of {variable}", self.cause.actions[-1])
        elif self.mechanism == "program":
            program = words.path(lead.run.process.program.file)
            why = f"{program} runs Python inside itself, and its own libraries come first."
            fix = f"build {program} without {winner}, or build {loser} against that same copy"
        elif self.mechanism == "unique":
            why = f"{lead.unique:,} are STB_GNU_UNIQUE, which are shared in spite of RTLD_LOCAL."
            fix = "keep them in separate processes, or use builds that need the same version"
        else:
            why = f"{winner} comes earlier in the loader's search for symbols."
            fix = "keep them in separate processes, or have one hide its symbols"
        order = f"It happens after {words.order(lead.run)}"
        if lead.working_run:
            order += f", and not after {words.order(lead.working_run)}"
            fix = f"{words.reorder(lead.working_run)}, or {fix}" if self.packages == 2 else fix
        return Wording(
            [
                f"{loser} runs {winner}'s copy of its code",
                f"{sentence(_by_namespace(names, 'symbol'))} {'is' if len(names) == 1 else 'are'} "
                f"taken from {words.file(lead.winner)} in place of {words.file(lead.loser)}.",
                f"For {lead.differing:,} of them, the two copies differ in size."
                if lead.differing
                else None,
                "The two were built with different std::string ABIs, so a std::regex will crash."
                if lead.has_other_layout
                else None,
                why,
                f'{loser} checks the version, and then says "{self.version_check}".'
                if self.version_check
                else None,
                f"{order}." if lead.run.steps else None,
                None if words.evidence.is_sequence else words.how_to_see(lead.run),
            ],
            fix,
            [
                *roles((pair.loser for pair in self.pairs), "loses its references"),
                *roles((pair.winner for pair in self.pairs), "wins them"),
            ],
        )


class CodeDuplicated(Fault, frozen=True):
    """Two files have the same code, but no simulated process mixed up the copies."""

    rule = "duplicate-provider"
    order = 1

    overlap: Overlap
    others: tuple[NativeFile, ...]

    def fix_even_as_warning(self, context: Context) -> bool:
        return context.owner(self.overlap.loser) is not None

    def describe(self, words: Words) -> Wording:
        first, second, source = self.overlap.winner, self.overlap.loser, self.source
        return Wording(
            [
                f"{words.who(first)} and {words.who(second)} contain much of the same code",
                f"{words.file(first)} and {words.file(second)} both export "
                f"{_by_namespace(self.overlap.names, 'symbol')}.",
                f"Much of it is also in {words.who_all(self.others)}." if self.others else None,
                f"{words.source(source)} loads something with RTLD_GLOBAL, and could mix them up."
                if source
                else "No import is known to mix them up.",
            ],
            "load neither with RTLD_GLOBAL",
            roles((second, *self.others), "has the same symbols"),
        )


@dataclass(eq=False)
class _Conflict:
    """Copies of one library. Forty copies make 780 pairs, and are one cause."""

    names: set[str]
    files: set[NativeFile] = field(default_factory=set)


def find(context: Context) -> Iterator[Fault]:
    def packages(overlap: Overlap) -> frozenset[Hashable]:
        return frozenset(map(context.package_or_file, (overlap.winner, overlap.loser)))

    mixed = sorted(
        context.evidence.interpositions,
        key=lambda i: (_reach(i, context).severity.rank, -i.differing),
    )
    groups = [[i for i in same if i.run is same[0].run] for same in grouped(mixed, packages)]
    conflicts = _conflicts([g[0] for g in groups if _reach(g[0], context) is not Reach.UNREACHED])
    for group in groups:
        yield _interposed(group, conflicts.get(group[0]), context)
    reported = set(map(packages, mixed))
    overlaps = sorted(context.evidence.overlaps, key=lambda overlap: -len(overlap.names))
    yield from _duplicated(
        [s[0] for s in grouped(overlaps, packages) if packages(s[0]) not in reported], context
    )


def _reach(found: Interposition, context: Context) -> Reach:
    is_named = context.evidence.is_sequence
    if are_interchangeable(found.winner, found.loser):
        return Reach.UNREACHED
    if _is_from_embedder(found):
        # Thousands of functions can go to another release of a library, and still work.
        return Reach.CONDITIONAL if _version_check(found) else Reach.UNREACHED
    if found.has_other_layout:
        return Reach.CONDITIONAL
    if found.differing >= MANY_SYMBOLS and is_named:
        return Reach.NAMED
    is_harmful = max(found.differing, found.unique) >= MANY_SYMBOLS or (
        is_named and found.is_takeover
    )
    return Reach.CONDITIONAL if is_harmful else Reach.UNREACHED


def _is_from_embedder(found: Interposition) -> bool:
    start = found.run.history()[0].process
    program = start.program
    if not (found.run.session and embeds_python(program.path, program.binary)):
        return False
    return any(image.file is found.winner for image in start.closure(program))


def _version_check(found: Interposition) -> str | None:
    name = library_name(found.winner).partition(".")[0]
    checks = found.loser.binary.texts.version_checks if found.loser.binary else ()
    return next((text for text in checks if name in text), None)


def _conflicts(pairs: list[Interposition]) -> dict[Interposition, _Conflict]:
    """Pairs are one conflict if they share a file and some of their symbols."""
    conflicts: dict[Interposition, _Conflict] = {}
    pending = pairs
    while pending:
        conflict = _Conflict(set(pending[0].names), {pending[0].winner})
        size = 0
        while len(conflict.files) > size:
            size = len(conflict.files)
            for pair in pending:
                ends = (pair.winner, pair.loser)
                if not (conflict.files.isdisjoint(ends) or conflict.names.isdisjoint(pair.names)):
                    conflicts[pair] = conflict
                    conflict.files.update(ends)
            pending = [pair for pair in pending if pair not in conflicts]
    return conflicts


def _interposed(group: list[Interposition], conflict: _Conflict | None, context: Context) -> Fault:
    lead, load, variable = group[0], group[0].global_load, context.loader.PRELOAD
    names = tuple(dict.fromkeys(name for found in group for name in found.names))
    packages = len(set(map(context.package_or_file, conflict.files))) if conflict else 2
    start = lead.run.history()[0].process
    preloads = {image.file for image in set(start.links) - set(start.closure(start.program))}
    mechanism: Mechanism = "unique" if lead.unique else "order"
    action = manual("separate-processes")
    if _is_from_embedder(lead):
        mechanism, action = "program", manual("rebuild", lead.run.world.program)
    elif load and lead.unique * 2 < len(lead.names):
        mechanism, action = "global", manual("load-locally", lead.winner.path)
    elif variable and lead.winner in preloads:
        mechanism, action = "preload", unset_variable(variable, lead.winner.path)
    # A working import order is known only for two packages.
    order = lead.working_run if packages == 2 else None
    actions = either(reorder_imports(*map(str, order.steps)) if order else None, action)
    return CodeInterposed(
        tuple(group),
        names,
        mechanism,
        packages,
        _version_check(lead),
        subject=lead.winner,
        reach=_reach(lead, context),
        cause=Conflict(package=context.owner(lead.winner), actions=actions, key=conflict),
        identity=(context.environment.portable(lead.loser.path),),
        run=lead.run,
        source=(load.mode_source or load.source) if load else None,
        symbols=names[:_MOST_SYMBOLS],
    )


def _duplicated(pairs: list[Overlap], context: Context) -> Iterator[Fault]:
    lines = (line for run in context.evidence.runs for line in run.result.unfollowed_global)
    global_loads = {context.ownership.owner(line.file): line for line in reversed([*lines])}

    def fault(family: list[Overlap]) -> Fault:
        lead, common_file = family[0], family[0].winner
        owners = filter(None, map(context.owner, (common_file, lead.loser)))
        source = next(filter(None, map(global_loads.get, owners)), None)
        return CodeDuplicated(
            lead,
            tuple(pair.loser if pair.winner is common_file else pair.winner for pair in family[1:]),
            subject=common_file,
            reach=Reach.CONDITIONAL if source else Reach.UNREACHED,
            cause=Conflict(
                package=context.owner(common_file),
                actions=(manual("load-locally", common_file.path),),
            ),
            identity=(context.environment.portable(lead.loser.path),),
            source=source,
        )

    alone = {pair: fault([pair]) for pair in pairs}
    yield from (each for each in alone.values() if each.source)
    # Five copies of one library make ten pairs, and deserve one note.
    pairs = [pair for pair in pairs if not alone[pair].source]
    while pairs:
        family = [pair for pair in pairs if pairs[0].winner in (pair.winner, pair.loser)]
        members = {file for pair in family for file in (pair.winner, pair.loser)}
        pairs = [pair for pair in pairs if not members.issuperset((pair.winner, pair.loser))]
        yield fault(family)


def _by_namespace(names: Sequence[str], noun: str) -> str:
    """ "480 c10:: and 14 other symbols"."""
    if len(names) == 1:
        return f"the {noun} {demangle(names[0])}"
    spaces = Counter(
        name[found.end() : found.end() + int(found[1])]
        for name in names
        if (found := _NAMESPACE.match(name))
    )
    top = spaces.most_common(2)
    rest = len(names) - sum(number for _, number in top)
    if not top:
        return count(rest, noun)
    parts = [f"{number:,} {space}::" for space, number in top] + [f"{rest:,} other"] * bool(rest)
    return f"{listed(parts)} {noun}s"
