from symgraph.binary.demangle import demangle
from symgraph.faults.symptoms.host_too_old import NewerHostNeeded
from symgraph.faults.words import Wording, Words, describe, items, roles
from symgraph.model.text import dotted


@describe.register
def _(symptom: NewerHostNeeded, words: Words) -> Wording:
    failure, files, who = symptom.failure, symptom.files, words.who(symptom.files[0])
    who = "Python" if symptom.is_python else who
    needed, present = (f"{failure.system} {dotted(v)}" for v in (failure.needed, failure.present))
    is_conda = any(p.manager == "conda" for p in words.environment.ownership.installed)
    return Wording(
        [
            f"{who} needs {needed}, and the host has {present}",
            f"{words.files(files, 'need')} a newer {failure.system}"
            + (" for these symbols:" if symptom.symbols else "."),
            *items(symptom.symbols, lambda name: f"{demangle(name)}@{symptom.versions[name]}"),
            "The libm.so.6 and libc.so.6 in conda's sysroot cannot be used at run time."
            if failure.system == "glibc" and is_conda
            else None,
        ],
        f"install a build of {who} made for {present} or older, or run on a host or in a "
        f"container with {needed} or newer",
        [
            *roles([failure.provider.file if failure.provider else None], "is too old"),
            *roles(files[1:], "also needs a newer host"),
        ],
    )
