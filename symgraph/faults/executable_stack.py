"""The loader will not make the stack executable for a library."""

from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, either
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.loader.failures import ExecutableStackRefused
from symgraph.model.action import manual, upgrade
from symgraph.model.groups import grouped


class AsksForStack(Cause, frozen=True):
    kind = "executable-stack"
    fix_even_as_warning = True


class StackRefused(Fault, frozen=True):
    rule = "executable-stack"

    files: tuple[NativeFile, ...]

    def describe(self, words: Words) -> Wording:
        files = self.files
        newer = [words.by("try a newer build", upgrade) for upgrade in self.cause.actions[:-1]]
        clear = f"clear the flag: {words.command('patchelf', '--clear-execstack', files[0].path)}"
        return Wording(
            [
                f"{words.who(files[0])} asks for an executable stack",
                f"{words.files(files, 'ask')} for one, which dlopen refuses from glibc 2.41 on.",
                words.effect(self.failed[0]),
            ],
            ", or ".join([*newer, clear]),
            roles(files[1:], "asks for one too"),
        )


def find(context: Context) -> Iterator[Fault]:
    for group in grouped(
        context.failed(ExecutableStackRefused),
        lambda each: context.package_or_file(each.failure.file),
    ):
        files = tuple(dict.fromkeys(each.failure.file for each in group))
        owner = context.owner(files[0])
        actions = either(
            upgrade(owner) if owner else None, manual("clear-execstack", files[0].path)
        )
        cause = AsksForStack(package=owner, actions=actions)
        yield StackRefused(
            files,
            subject=files[0],
            reach=group[0].effective_reach,
            cause=cause,
            failed=tuple(group),
        )
