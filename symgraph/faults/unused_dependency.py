"""A package requires libraries that it does not use."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.faults.causes.stated import packaging
from symgraph.simulate.audit_facts import Unused
from symgraph.simulate.evidence import Reach


class DependencyUnused(Fault, frozen=True):
    rule = "unused-dependency"

    found: Unused

    def describe(self, words: Words) -> Wording:
        found, package, linkers = self.found, self.cause.package, self.found.linked_by
        assert package
        name = found.dependency.name
        fix = f"drop {name} from its requirements, unless it is loaded or run some other way"
        return Wording(
            [
                f"{package.name} requires {name}, and does not seem to use it",
                f"None of its files takes a symbol from {words.files(found.libraries)}.",
                f"{words.files(linkers, 'link')} it anyway." if linkers else None,
            ],
            f"link with -Wl,--as-needed, then {fix}" if linkers else fix,
            roles(found.libraries, "is not used"),
        )


def find(context: Context) -> Iterator[Fault]:
    if (audit := context.evidence.audit) is None:
        return
    for unused in audit.unused:
        yield DependencyUnused(
            unused,
            subject=(unused.linked_by or context.evidence.files)[0],
            reach=Reach.UNREACHED
            if unused.has_programs and not unused.linked_by
            else Reach.CONDITIONAL,
            cause=packaging(audit.package, "drop-requirement"),
            identity=(unused.dependency.name,),
        )
