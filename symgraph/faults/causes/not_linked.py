"""The file was linked without a library that it uses."""

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, NoProvider, explains
from symgraph.model.action import manual


class NotLinked(Cause, frozen=True):
    user: NativeFile
    exporter: NativeFile | None
    """A file that has the symbol, outside the scope in which the loader looked."""
    is_loaded: bool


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
        kind="not-linked",
        package=question.context.owner(user),
        actions=(action,),
    )
