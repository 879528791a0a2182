from symgraph.faults.symptoms.stale_rpath import SearchPathStale
from symgraph.faults.words import Wording, Words, describe
from symgraph.model.text import count, listed

_PLACES = {
    "build-folder": "into a build folder",
    "working-folder": "into the working folder",
    "nothing": "to a folder that is not there",
}


@describe.register
def _(symptom: SearchPathStale, words: Words) -> Wording:
    lead, *rest = symptom.entries
    return Wording(
        [
            f"{words.who(lead.file)} has a search path that leads {_PLACES[lead.leads_to]}",
            f"The {lead.tag} of {words.file(lead.file)} has {lead.entry or 'an empty entry'}.",
            f"It finds {listed(lead.relied_on_for)} there, and will fail if that folder changes."
            if lead.relied_on_for
            else "Nothing is found through it.",
            f"Its package has {count(len(rest), 'more such entry', 'more such entries')}."
            if rest
            else None,
        ],
        f"link it with search paths that start at its own folder, {words.loader.ORIGIN}",
        [(path.file, f"searches {path.entry}") for path in rest],
    )
