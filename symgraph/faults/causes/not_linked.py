"""The file was linked without a library that it uses."""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, NoProvider, explains
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual


class NotLinked(Cause, frozen=True):
    kind = "not-linked"

    user: NativeFile
    exporter: NativeFile | None
    """A file that has the symbol, outside the scope in which the loader looked."""
    is_loaded: bool

    def describe(self, words: Words) -> Wording:
        who, file = words.who(self.user), self.exporter
        if file is None:
            return Wording(
                ["It was probably linked without a library that it uses."],
                f"rebuild {who} with the library that defines them, or install another build",
            )
        state = "was loaded without RTLD_GLOBAL" if self.is_loaded else "is not loaded"
        return Wording(
            [f"{words.file(file)} has it, but is not a dependency and {state}."],
            f"link {who} against {words.path(file)}, or first load that with RTLD_GLOBAL",
            [(file, "has the symbol, out of scope")],
        )


@explains(NoProvider, rank=1000)
def _not_linked(question: NoProvider) -> Cause:
    user, symbol = question.user, question.symbol
    loaded = [i.file for i in question.process.links if len(i.binary.exports.find(symbol))]
    files = (*loaded, *question.context.exporters(symbol))
    exporter = next((file for file in files if file is not user), None)
    action = manual("load-first", exporter.path) if exporter else manual("rebuild", user.path)
    return NotLinked(
        user,
        exporter,
        exporter in loaded,
        package=question.context.owner(user),
        actions=(action,),
    )
