"""An archive accepts releases of another package with which it does not load."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import Packaging
from symgraph.model.action import manual
from symgraph.model.package import Package
from symgraph.model.text import listed
from symgraph.simulate.audit_facts import LooseRange
from symgraph.simulate.evidence import Reach


class RangeTooLoose(Fault, frozen=True):
    rule = "loose-requirement"

    found: LooseRange
    package: Package

    def describe(self, words: Words) -> Wording:
        found, name = self.found, self.package.name
        versions = listed([each.version for each in found.failing], 6)
        return Wording(
            [
                f"{name} accepts releases of {found.failing[0].name} with which it does not load",
                f"It requires {found.declared}, and fails with {versions}.",
                f"With {found.failing[-1].version}: {found.reason}",
            ],
            f"require {found.requirement}"
            if found.requirement
            else f"try other releases of {found.failing[0].name}, or rebuild {name} for one "
            "of these",
        )


def find(context: Context) -> Iterator[Fault]:
    if (audit := context.evidence.audit) is None:
        return
    for loose in audit.loose:
        yield RangeTooLoose(
            loose,
            audit.package,
            subject=context.evidence.files[0],
            reach=Reach.ENTRY,
            cause=Packaging(package=loose.failing[-1], actions=(manual("add-requirement"),)),
            identity=(loose.failing[-1].name,),
        )
