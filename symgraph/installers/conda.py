"""conda, mamba and micromamba, which share their options."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from symgraph.indexes.condarc import ChannelSettings, channel_name, channel_settings
from symgraph.installers.installer import Command, Setup, is_exact, names
from symgraph.model.action import Action, InstallMode
from symgraph.model.errors import SymgraphError

_TOOLS = ("conda", "mamba", "micromamba")
_IN_HISTORY = re.compile(
    r"(?m)^# cmd: (.*?(micromamba|mamba|conda))(?:\.exe|-script\.py|[/\\]__main__\.py)? "
)
_CHANNEL = re.compile(r"\w[\w.:/@+~%-]*")


class Conda:
    def __init__(self, setup: Setup, prefix: str) -> None:
        self._setup = setup
        self.prefix = prefix

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        channels = [part for channel in self._channels_to_pass(actions) for part in ("-c", channel)]
        if mode is InstallMode.UPGRADE:
            return self._command("update", *channels, *names(actions))
        flags = ["--force-reinstall", "--no-deps"] if mode else []
        flags += ["--no-deps"] if is_exact(actions[0]) else []
        return self._command("install", *channels, *flags, *map(match_spec, actions))

    def remove(self, actions: Sequence[Action]) -> Command:
        """Without `--force`, conda would also remove every package that depends on these."""
        return self._command("remove", "--force", *names(actions))

    @cached_property
    def program(self) -> str:
        """The tool that last changed the prefix, or else another conda tool that is installed."""
        setup, filesystem = self._setup, self._setup.environment.filesystem
        history = filesystem.read_text_or_empty(os.path.join(self.prefix, "conda-meta", "history"))
        path, used = [("", "conda"), *_IN_HISTORY.findall(history)][-1]
        if setup.has_program(used):
            return str(used)
        hooks = [setup.variables.get(name, "") for name in ("CONDA_EXE", "MAMBA_EXE")]
        hooks = [] if setup.root else sorted(hooks, key=lambda hook: used not in hook[-14:])
        for program in (path, *hooks):
            if os.path.isabs(program) and filesystem.is_file(filesystem.locate(program)):
                return program
        return next(filter(setup.has_program, _TOOLS), used)

    @cached_property
    def channels(self) -> list[str]:
        """The channels of the installed packages, commonest first."""
        setup, found = self._setup, Counter[str]()
        for package in setup.environment.ownership.installed:
            if package.manager == "conda":
                record = setup.requirements.conda_record(package)
                found[channel_name(record.url or record.channel or "")] += 1
        return [name for name, _ in found.most_common() if _CHANNEL.fullmatch(name)]

    def _channels_to_pass(self, actions: Sequence[Action]) -> list[str]:
        """The channels for `-c`: the chosen builds' channels, and any that the settings lack."""
        settings = self._settings
        own = [action._origin for action in actions if action._origin]
        # Naming a private channel without its login or token would make it unreachable.
        urls = {name: settings.addresses(name) for name in own if not settings.is_first(name)}
        public = (name for name in urls if not any(re.search("@|/t/", url) for url in urls[name]))
        lacking = (name for name in self.channels if not settings.has(name))
        return [*filter(_CHANNEL.fullmatch, dict.fromkeys([*public, *lacking]))]

    @cached_property
    def _settings(self) -> ChannelSettings:
        try:
            return channel_settings(self._setup.variables, self.prefix)
        except SymgraphError:  # the tool itself will say what is wrong with them
            return ChannelSettings()

    def _command(self, verb: str, *arguments: str) -> Command:
        return Command(
            [self.program, verb, "-y", "-p", self._setup.inside(self.prefix), *arguments]
        )


def match_spec(action: Action) -> str:
    if action.version:
        exact = f"={action.version}={action.build}" if action.build else f"=={action.version}"
        return f"{action.package}{exact}"
    return f"{action.package} {action.specifier}" if action.specifier else str(action.package)
