"""A real import raised, crashed or hung, and nothing in the files shows why."""

from collections.abc import Sequence

from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, sentence
from symgraph.faults.causes.broken_pin import broken_pin
from symgraph.model.action import install, manual
from symgraph.model.package import Package


class Unexplained(Cause, frozen=True):
    kind = "unknown"


class RequirementAbsent(Cause, frozen=True):
    kind = "not-installed"

    pin: Pin

    def describe(self, words: Words) -> Wording:
        return Wording([f"{self.pin.requirer} requires {self.pin}, which is not installed."])


class FailedForReal(Fault, frozen=True):
    rule = "failed-import"

    action: str
    """As in "`import numpy`"."""
    verb: str
    """Completes the headline: "fails", "crashes" or "hangs"."""
    ending: str
    """The exception, or a sentence on how the process ended."""
    imports: tuple[str, ...]
    missing_module: str | None = None

    @property
    def steps(self) -> tuple[str, ...]:
        return self.imports

    @property
    def victims(self) -> list[str]:
        return list(self.imports[-1:])

    def describe(self, words: Words) -> Wording:
        lines = [f"{sentence(self.action)} {self.verb}", f"  {self.ending}"]
        lines += [f"That happens at {words.source(self.source)}."] if self.source else []
        if not isinstance(self.cause, Unexplained):
            return Wording(lines)
        if self.missing_module:
            return Wording(
                lines, f"if you use it, install the package that has {self.missing_module}"
            )
        python, modules = words.environment.python, ", ".join(self.imports)
        fix = "try another release of it"
        if python and python.executable and "/" not in modules:
            test = (python.executable, "-c", f"import {modules}")
            search = words.command("symgraph", "fix", "--apply", "--", *test)
            fix = f"search for a setting or a release with which it works: {search}"
        return Wording([*lines, "The files show no cause."], fix)


def likeliest_cause(packages: Sequence[Package], missing: str | None, context: Context) -> Cause:
    """`packages` are those of the traceback, the innermost first."""
    absent = [pin for package in packages for pin in context.requirements.absent(package)]
    absent.sort(key=lambda pin: canonical(pin.name) != canonical((missing or "").partition(".")[0]))
    for pin in absent[:1] if missing else ():
        action = install(pin.name, pin.requirer.manager, pin.specifier)
        return RequirementAbsent(
            pin, package=pin.requirer, actions=(action,), key=("absent", pin.name)
        )
    for user in packages:
        for provider in (
            context.ownership.named(pin.name) for pin in context.requirements.of(user)
        ):
            if cause := broken_pin(user, provider, context, is_guess=True):
                return cause
    return Unexplained(package=next(iter(packages), None), actions=(manual("other-release"),))
