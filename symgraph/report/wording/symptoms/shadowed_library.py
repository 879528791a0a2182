from symgraph.faults.context import requesters
from symgraph.faults.symptoms.shadowed_library import Arrival, CopyInDoubt, LibraryShadowed
from symgraph.faults.words import Wording, Words, describe, roles, sentence
from symgraph.model.text import count, listed
from symgraph.simulate.evidence import Reach


@describe.register
def _shadowed(symptom: LibraryShadowed, words: Words) -> Wording:
    lead, shadow, victims = symptom.failed[0], symptom.shadow, requesters(symptom.failed)
    lacks = listed(symptom.versions) or count(len(set(symptom.symbols)), "symbol")
    parents = (each.shadow.winner.parent for each in symptom.failed if each.shadow)
    effect, is_named = words.effect(lead), lead.reach is Reach.NAMED
    if lead.working_run:
        effect = words.orders(lead.run, lead.working_run)
    elif lead.reach is Reach.CONDITIONAL and lead.run.steps[1:] and lead.load.certain:
        effect = f"{sentence(words.order(lead.run))} fails."
    return Wording(
        [
            *_route(symptom, words.whos(victims), words),
            f"{words.files(victims, 'then get')} that copy, which lacks {lacks}, in place of "
            f"{words.file(shadow.loser)}.",
            effect,
            words.how_to_see(lead.run) if lead.working_run and not is_named else None,
        ],
        _fix(symptom, words),
        [
            (shadow.winner.file, "wins"),
            (shadow.loser, "is shadowed"),
            *roles(victims, "gets the wrong copy"),
            *roles((parent.file for parent in parents if parent), "pulls in the winner"),
        ],
    )


def _route(symptom: LibraryShadowed, victims: str, words: Words) -> tuple[str, str]:
    way, file, variable, _ = symptom.route
    name, winner = symptom.shadow.name, symptom.shadow.winner.file
    if way is Arrival.USER_FROM_LIBRARY_PATH:
        return (
            f"{variable} mixes {words.who(file)} into {words.who(winner)}",
            f"{variable} leads to {words.file(file)}, but {name} is in use already.",
        )
    if way is Arrival.DEPENDENCY:
        why = ", as its RUNPATH turns off the program's RPATH" if symptom.ignores_rpath else ""
        return (
            f"{words.who(file)} loads a {name} that breaks {victims}",
            f"{words.file(file)} pulls in {words.file(winner)}{why}.",
        )
    if way is Arrival.LOADED_FIRST:
        how = f"{words.file(winner)} is loaded first, and a process has one library for each name."
        return f"An earlier {name} breaks {victims}", how
    how = f"{variable} {'brings in' if way is Arrival.PRELOADED else 'leads to'} {words.file(winner)}."
    return f"{variable} gives {victims} the wrong {name}", how


def _fix(symptom: LibraryShadowed, words: Words) -> str:
    lead, route, loser = symptom.failed[0], symptom.route, symptom.shadow.loser
    action = symptom.cause.actions[-1]
    if route.variable:
        return words.by(f"take {words.shown(route.entry)} out of {route.variable}", action)
    if symptom.cause.kind == "conflict":
        rivals = words.whos([symptom.shadow.winner.file, loser])
        return f"keep only one of {rivals}, or use them in separate processes"
    preload = f"first load {words.path(loser)} by its path"
    preload = words.by("preload the right copy", action) if action.variable else preload
    if action.advice == "separate-processes":
        apart = "use them in separate processes: a preload does not work"
        return f"{words.reorder(lead.working_run)}, or {apart}" if lead.working_run else apart
    if lead.working_run:
        return f"{words.reorder(lead.working_run)}, or {preload}"
    if route.way is Arrival.DEPENDENCY:
        victim = requesters(symptom.failed)[0]
        return f"load {words.who(victim)} before {words.who(route.file)}, or {preload}"
    return f"load {words.path(loser)} in its place"


@describe.register
def _in_doubt(symptom: CopyInDoubt, words: Words) -> Wording:
    lead, victims = symptom.failure, requesters(symptom.failed)
    return Wording(
        [
            f"{words.whos(victims)} may get the wrong {lead.name}",
            f"{words.files(victims, 'get')} {words.file(lead.winner)}.",
            lead.reason,
        ],
        f"load {words.path(lead.loser) if lead.loser else words.who(victims[0])} first, or "
        f"upgrade or remove {words.who(lead.winner)}",
        [*roles([lead.loser], "is shadowed"), *roles(victims, "gets the wrong copy")],
    )
