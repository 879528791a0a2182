"""The loaded copy of a library has every symbol, but is too old or was chosen by chance."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context, requesters
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.faults.causes.stated import ImportOrder
from symgraph.loader.failures import RiskyDllCopy
from symgraph.model.action import manual
from symgraph.model.groups import grouped


class CopyInDoubt(Fault, frozen=True):
    rule = "shadowed-library"
    order = 1

    failure: RiskyDllCopy

    def describe(self, words: Words) -> Wording:
        lead, victims = self.failure, requesters(self.failed)
        return Wording(
            [
                f"{words.who_all(victims)} may get the wrong {lead.name}",
                f"{words.files(victims, 'get')} {words.file(lead.winner)}.",
                lead.reason,
            ],
            f"load {words.path(lead.loser) if lead.loser else words.who(victims[0])} first, or "
            f"upgrade or remove {words.who(lead.winner)}",
            [*roles([lead.loser], "is shadowed"), *roles(victims, "gets the wrong copy")],
        )


def find(context: Context) -> Iterator[Fault]:
    for doubts in grouped(context.failed(RiskyDllCopy), lambda each: each.failure.winner):
        failure, reach = doubts[0].failure, doubts[0].effective_reach
        action = manual("load-first", (failure.loser or failure.requester.file).path)
        cause = ImportOrder(package=context.owner(failure.winner), actions=(action,))
        yield CopyInDoubt(
            failure,
            subject=failure.winner,
            reach=reach,
            cause=cause,
            identity=(failure.name,),
            failed=tuple(doubts),
        )
