"""One package points a variable at its own plugins, and another package's host then opens them.

The plugin is linked to the first package's copy of the host, so the process ends up with two.
"""

import os
import re
from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import is_under
from symgraph.faults.base.context import Context, library_name
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import Conflict
from symgraph.model.action import manual
from symgraph.simulate.evidence import Reach
from symgraph.simulate.native.known_plugins import Plugin, plugins
from symgraph.simulate.world import Run


class ForeignPlugin(Fault, frozen=True):
    rule = "shadowed-library"
    order = 3

    task: str
    variable: str
    plugin: NativeFile
    own_host: NativeFile
    other_host: NativeFile

    def describe(self, words: Words) -> Wording:
        who, whom = words.who(self.plugin), words.who(self.other_host)
        assert self.run
        return Wording(
            [
                f"{who} makes {whom} open a plugin that is not its own",
                f"Its import sets {self.variable}, which leads to {words.file(self.plugin)}. "
                f"That plugin needs {words.path(self.own_host)}, a second copy of "
                f"{words.file(self.other_host)}.",
                f"After {words.order(self.run)}, {self.task} fails.",
            ],
            f"replace {who} with a build that has no such plugin, often called headless, or run "
            f'`os.environ.pop("{self.variable}")` after importing it',
            [(self.own_host, "is the plugin's host"), (self.other_host, "opens the plugin")],
        )


def find(context: Context) -> Iterator[Fault]:
    for plugin in plugins():
        hosts = [file for file in context.evidence.first_loads if plugin.is_host(file)]
        if len(hosts) > 1:
            yield from _faults(plugin, hosts, context)


def _faults(plugin: Plugin, hosts: list[NativeFile], context: Context) -> Iterator[Fault]:
    variables = context.loader.machine.variables
    for file in plugin.among(context.environment.all_binaries, variables):
        needed = file.needed_names
        own = next((host for host in hosts if library_name(host) in needed), None)
        setters = [run for run in context.evidence.runs if _leads_to(file, plugin, run, context)]
        if own is None or not setters:
            continue
        setter = min(setters, key=lambda run: (len(run.process.links), run.name))
        for other in hosts:
            # A host ignores the plugins of another major version.
            if library_name(other) in needed or _stem(other) != _stem(own):
                continue
            if run := _with_host(other, setter, context):
                owner = context.owner(file)
                yield ForeignPlugin(
                    plugin.task,
                    plugin.folder_variable,
                    file,
                    own,
                    other,
                    subject=file,
                    reach=Reach.CONDITIONAL,
                    cause=Conflict(package=owner, actions=(manual("keep-one"),)),
                    identity=(context.environment.portable(other.path),),
                    run=run,
                )


def _leads_to(file: NativeFile, plugin: Plugin, run: Run, context: Context) -> bool:
    is_import = bool(run.steps) and run.steps[-1].is_module
    folder = run.session.variable(plugin.folder_variable) if run.session and is_import else None
    real = context.environment.filesystem.real(folder) if folder else None
    return real is not None and is_under(file.path, real)


def _with_host(host: NativeFile, setter: Run, context: Context) -> Run | None:
    """The run that sets the variable, extended with an import that loads `host`."""
    runs_with_host = (
        run
        for run in context.evidence.runs
        if run.steps and run.steps[-1].is_module and not run.result.error
        if any(image.file is host for image in run.process.links)
    )
    smallest = min(runs_with_host, key=lambda run: len(run.process.links), default=None)
    if smallest is None or context.evidence.is_sequence:
        return smallest and context.evidence.runs[-1]
    return setter.then(smallest.steps[-1])


def _stem(file: NativeFile) -> str:
    return re.split(r"[.-]", os.path.basename(file.path))[0]
