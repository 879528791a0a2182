"""A variable gives a program another release of a library whose version the program checks.

Every symbol resolves. The program itself refuses to run, with a check that we cannot simulate.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from symgraph.environment.files import NativeFile
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import Variable
from symgraph.loader.image import Image
from symgraph.model.action import unset_variable
from symgraph.simulate.evidence import Reach
from symgraph.simulate.world import Run

_LARGEST_SEARCHED = 16 << 20
_COMPLAINT = re.compile(rb"(\w{3,40}) (?:library )?version mismatch")
_END_OF_COMPLAINT = re.compile(rb" version mismatch")


class VersionChecked(Fault, frozen=True):
    rule = "shadowed-library"
    order = 4

    program: NativeFile
    name: str
    winner: NativeFile
    loser: NativeFile
    complaint: str

    def describe(self, words: Words) -> Wording:
        action, who = self.cause.actions[0], words.who(self.program)
        return Wording(
            [
                f"{action.variable} gives {who} another version of {self.name}",
                f"{words.file(self.program)} gets {words.file(self.winner)} in place of "
                f"{words.file(self.loser)}.",
                f'It checks that library\'s version, and may stop with "{self.complaint}".',
            ],
            words.by(f"take {words.shown(action.value or '')} out of {action.variable}", action),
            [
                (self.winner, "wins"),
                (self.loser, "is shadowed"),
                (self.program, "gets the wrong copy"),
            ],
        )


def find(context: Context) -> Iterator[Fault]:
    variables = context.loader.variables_used()
    starts = {run.world.program: run for run in context.evidence.runs if not run.steps}
    for run in starts.values() if variables else ():
        program = run.process.program
        for link in () if run.result.error else run.process.links.get(program, ()):
            if link.image is None or link.via not in variables:
                continue
            complaint = _complaint(program, link.image, context)
            loser = complaint and _without_variables(run, link.dependency.name)
            if complaint and loser and _is_other_release(link.image, loser):
                entry = os.path.dirname(link.image.path)
                yield VersionChecked(
                    program.file,
                    link.dependency.name,
                    link.image.file,
                    loser.file,
                    complaint,
                    subject=link.image.file,
                    reach=Reach.CONDITIONAL,
                    cause=Variable(
                        package=context.owner(link.image.file),
                        actions=(unset_variable(link.via, entry),),
                        key=("entry", entry),
                    ),
                    identity=(link.dependency.name, os.path.basename(program.file.path)),
                    run=run,
                )


def _complaint(program: Image, library: Image, context: Context) -> str | None:
    """ "X version mismatch", in a program that calls a function of `library` for X's version."""
    imports = program.binary.imports
    rows, _ = library.binary.exports.join(imports.keys)
    names = [name.lower() for name in imports.names(rows) if "version" in name.lower()]
    content = b""
    if names:
        with suppress(OSError), context.environment.filesystem.open(program.file.path) as file:
            content = file.read(_LARGEST_SEARCHED)
    for end in _END_OF_COMPLAINT.finditer(content):
        found = _COMPLAINT.search(content, max(0, end.start() - 50), end.end())
        if found and any(found[1].decode().lower() in name for name in names):
            return found[0].decode()
    return None


def _without_variables(run: Run, name: str) -> Image | None:
    process = run.world.with_machine(variables={}).start.process
    links = process.links.get(process.program, ())
    return next((link.image for link in links if link.dependency.name == name), None)


def _is_other_release(one: Image, other: Image) -> bool:
    """Whether the two files differ in their real names or in their symbol versions."""
    names = {os.path.basename(image.file.path) for image in (one, other)}
    versions = {frozenset(image.binary.version_definitions) for image in (one, other)}
    return len(names) > 1 or len(versions) > 1
