from symgraph.faults.symptoms.command_cannot_start import CommandCannotStart
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: CommandCannotStart, words: Words) -> Wording:
    path, reason, may_be_mounted = symptom.start
    fix = "save it with Unix line ends, make it executable, and build the image again"
    return Wording(
        ["The image's command cannot start", f"{path} {reason}."],
        "copy it into the image, or mount it as the container starts" if may_be_mounted else fix,
    )
