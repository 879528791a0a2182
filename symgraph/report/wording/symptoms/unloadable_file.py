import os
import re

from symgraph.environment.interpreter import find_executable
from symgraph.faults.symptoms.unloadable_file import ExtensionsIgnored, FilesRefused
from symgraph.faults.words import Wording, Words, describe, roles, sentence
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.text import count, dotted
from symgraph.simulate.evidence import Reach

_VERSION_IN_TAG = re.compile(r"(?:cpython-|cp)(\d)(\d{1,2})")


@describe.register
def _refused(symptom: FilesRefused, words: Words) -> Wording:
    reasons = [
        (f, reason or "is built for another machine") for f, reason in symptom.reasons.items()
    ]
    (file, reason), *others = reasons
    failed, name = symptom.failed[0], os.path.basename(file.path)
    user = failed.failure.requester.file if failed.failure.requester else None
    if _is_lost_python(file.path, words):
        headline = "The environment's Python is gone"
        fix = None if words.owner(file) else "install that Python, or recreate the environment"
    elif symptom.is_damaged:
        headline, fix = f"{name} is damaged", None
    elif symptom.cause.kind == "variable":
        headline, fix = "Python cannot start", words.do(symptom.cause.actions[0])
    elif symptom.cause.kind == "not-a-library":
        headline, fix = f"{name} is not a library", "name a shared library"
    else:
        advice = f"install a build of {words.who(file)} that is made for this machine"
        headline, fix = f"{name} cannot be loaded here", words.by(advice, symptom.cause.actions[0])
    is_skipped = isinstance(failed.failure, LibraryNotFound)
    return Wording(
        [
            headline,
            f"{words.file(file)} {reason}.",
            "The loader skips such a file, then says that it does not exist."
            if is_skipped
            else None,
            (f"{words.path(user)} needs it. " if user else "") + words.effect(failed),
            f"The same goes for {count(len(others), 'other file')} of its package."
            if others
            else None,
        ],
        fix,
        [*roles([user], "needs it"), *others],
    )


def _is_lost_python(path: str, words: Words) -> bool:
    """As after the Python that a virtual environment was made from is upgraded or removed."""
    python, filesystem = words.environment.python, words.environment.filesystem
    is_python = python is not None and path == find_executable(python.prefix, filesystem)
    return is_python and not filesystem.is_file(path)


@describe.register
def _ignored(symptom: ExtensionsIgnored, words: Words) -> Wording:
    lead, python, foreign = symptom.extensions[0], words.environment.python, symptom.foreign
    assert python
    files = list(dict.fromkeys(each.file for each in symptom.extensions))
    action = sentence(lead.run.action) if lead.run and lead.reach <= Reach.ENTRY else "Importing it"
    advice = "install it again with this environment's Python"
    if symptom.path_entry:
        advice = f"take {symptom.path_entry} out of PYTHONPATH"
    effect = f"{action} fails with: No module named '{lead.module}'."
    if lead.substitute:
        effect = (
            f"So the Python code of {words.owner(lead.file)} gets {words.file(lead.substitute)} "
            "in its place. The two versions may not work together."
        )
    version = None if foreign else _VERSION_IN_TAG.match(symptom.tag)
    tag = symptom.tag + (f", for Python {version[1]}.{version[2]}" if version else "")
    if version and (int(version[1]), int(version[2])) == python.version[:2]:
        tag = symptom.tag
    return Wording(
        [
            f"{words.who(lead.file)} was built for another {'machine' if foreign else 'Python'}",
            f"{words.path(lead.file)} {foreign}." if foreign else None,
            f"{words.files(files)} {'are' if files[1:] else 'is'} tagged {tag}. This is "
            f"Python {dotted(python.version)}, which looks for {python.extension_suffixes[0]}.",
            "PYTHONPATH leads to it." if symptom.path_entry else None,
            effect,
        ],
        words.by(advice, *symptom.cause.actions),
        [
            *roles(files[1:], "is built for another Python too"),
            *roles([lead.substitute], "is taken in its place"),
        ],
    )
