"""A package links another package's library, and does not require that package."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context, library_name
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.faults.causes.stated import packaging
from symgraph.model.text import listed
from symgraph.simulate.audit_facts import Undeclared
from symgraph.simulate.evidence import Reach


class DependencyUndeclared(Fault, frozen=True):
    rule = "undeclared-dependency"

    found: Undeclared

    def describe(self, words: Words) -> Wording:
        found, package, provider = self.found, self.cause.package, self.found.provider
        assert package
        files, libraries = (
            list(dict.fromkeys(column)) for column in zip(*found.needs, strict=True)
        )
        names = listed([*map(library_name, libraries)])
        where = "run requirements" if package.manager == "conda" else "dependencies"
        return Wording(
            [
                f"{package.name} uses {provider.name}, but does not list it as a dependency",
                f"{words.files(files, 'need')} {names} of {provider}.",
                "Another dependency may install it, but in any version, and may stop doing so."
                if found.may_arrive
                else f"Installing {package.name} alone does not install it.",
            ],
            f"add {provider.name} to its {where}",
            [*roles(libraries, "is needed"), *roles(files[1:], "also needs it")],
        )


def find(context: Context) -> Iterator[Fault]:
    if (audit := context.evidence.audit) is None:
        return
    for found in audit.undeclared:
        yield DependencyUndeclared(
            found,
            subject=found.needs[0][0],
            reach=Reach.CONDITIONAL if found.may_arrive else Reach.ENTRY,
            cause=packaging(audit.package, "add-requirement"),
            identity=(found.provider.name,),
        )
