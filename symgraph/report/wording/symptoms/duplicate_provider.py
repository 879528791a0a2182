import os
import re
from collections import Counter
from collections.abc import Sequence

from symgraph.binary.demangle import demangle
from symgraph.faults.symptoms.duplicate_provider import CodeDuplicated, CodeInterposed
from symgraph.faults.words import Wording, Words, describe, roles, sentence
from symgraph.model.text import count, listed

_NAMESPACE = re.compile(r"_?_Z(?:T[ISVTH]|T[hv][\dn_]+|GV|Z)*N[rVKRO]*([0-9]{1,3})")


@describe.register
def _interposed(symptom: CodeInterposed, words: Words) -> Wording:
    lead, names, variable = symptom.pairs[0], symptom.names, words.loader.PRELOAD
    winner, loser = words.who(lead.winner), words.who(lead.loser)
    if winner == loser:
        winner, loser = words.path(lead.winner), words.path(lead.loser)
    if symptom.way == "global" and (load := lead.global_load):
        asker = (
            words.source(symptom.source)
            if symptom.source
            else f"Loading {os.path.basename(load.name)}"
        )
        whom = winner if symptom.packages == 2 else f"all {symptom.packages:,} copies"
        why, fix = f"{asker} asks for RTLD_GLOBAL.", f"load {whom} without RTLD_GLOBAL"
    elif symptom.way == "preload":
        why = f"{variable} puts it before all others."
        fix = words.by(f"take it out of {variable}", symptom.cause.actions[-1])
    elif symptom.way == "program":
        program = words.path(lead.run.process.program.file)
        why = f"{program} runs Python inside itself, and its own libraries come first."
        fix = f"build {program} without {winner}, or build {loser} against that same copy"
    elif symptom.way == "unique":
        why = f"{lead.unique:,} are STB_GNU_UNIQUE, which are shared in spite of RTLD_LOCAL."
        fix = "keep them in separate processes, or use builds that need the same version"
    else:
        why = f"{winner} comes earlier in the loader's search for symbols."
        fix = "keep them in separate processes, or have one hide its symbols"
    order = f"It happens after {words.order(lead.run)}"
    if lead.working_run:
        order += f", and not after {words.order(lead.working_run)}"
        fix = f"{words.reorder(lead.working_run)}, or {fix}" if symptom.packages == 2 else fix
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
            f'{loser} checks the version, and then says "{symptom.version_check}".'
            if symptom.version_check
            else None,
            f"{order}." if lead.run.steps else None,
            None if words.evidence.is_sequence else words.how_to_see(lead.run),
        ],
        fix,
        [
            *roles((pair.loser for pair in symptom.pairs), "loses its references"),
            *roles((pair.winner for pair in symptom.pairs), "wins them"),
        ],
    )


@describe.register
def _duplicated(symptom: CodeDuplicated, words: Words) -> Wording:
    first, second, source = symptom.overlap.winner, symptom.overlap.loser, symptom.source
    return Wording(
        [
            f"{words.who(first)} and {words.who(second)} contain much of the same code",
            f"{words.file(first)} and {words.file(second)} both export "
            f"{_by_namespace(symptom.overlap.names, 'symbol')}.",
            f"Much of it is also in {words.whos(symptom.others)}." if symptom.others else None,
            f"{words.source(source)} loads something with RTLD_GLOBAL, and could mix them up."
            if source
            else "No import is known to mix them up.",
        ],
        "load neither with RTLD_GLOBAL",
        roles((second, *symptom.others), "has the same symbols"),
    )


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
