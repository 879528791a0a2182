"""conda, mamba and micromamba, which share their options."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from symgraph.model.action import Action, InstallMode
from symgraph.model.errors import SymgraphError
from symgraph.repair.indexes.condarc import channel_settings
from symgraph.repair.installers.installer import Command, Setup, is_exact, names, public_url

_TOOLS = ("conda", "mamba", "micromamba")
_IN_HISTORY = re.compile(
    r"(?m)^# cmd: (.*?(micromamba|mamba|conda))(?:\.exe|-script\.py|[/\\]__main__\.py)? "
)
_SUBDIR = re.compile(r"/(?:noarch|(?:linux|osx|win)-\w+)(?:/[^/]*)?$")
_CHANNEL = re.compile(r"\w[\w.:/@+~%-]*")


class Conda:
    def __init__(self, setup: Setup, prefix: str) -> None:
        self._setup = setup
        self.prefix = prefix

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        channels = [part for channel in self.channels for part in ("-c", channel)]
        if mode is InstallMode.UPGRADE:
            return self._command("update", *channels, *names(actions))
        flags = ["--force-reinstall", "--no-deps"] if mode else []
        flags += ["--no-deps"] if is_exact(actions[0]) else []
        return self._command("install", *channels, *flags, *map(match_spec, actions))

    def remove(self, actions: Sequence[Action]) -> Command:
        """Without `--force`, all that needs the package would go with it."""
        return self._command("remove", "--force", *names(actions))

    @cached_property
    def program(self) -> str:
        """The tool that last changed the prefix, or else one of its relatives that is here."""
        setup, filesystem = self._setup, self._setup.environment.filesystem
        history = filesystem.text_or_nothing(os.path.join(self.prefix, "conda-meta", "history"))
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
        """Where the installed packages came from, commonest first. Settings may not name them."""
        setup, found = self._setup, Counter[str]()
        for package in setup.environment.ownership.installed:
            if package.manager == "conda":
                record = setup.requirements.conda_record(package)
                found[channel_name(record.url or record.channel or "")] += 1
        valid = (name for name, _ in found.most_common() if _CHANNEL.fullmatch(name))
        return [name for name in valid if name not in self._private_channels]

    @cached_property
    def _private_channels(self) -> set[str]:
        """Those that the settings name with a secret. Naming one without it would shut it."""
        try:
            settings = channel_settings(self._setup.variables, self.prefix)
            urls = [url for channel in settings.channels for url in settings.urls(channel)]
            return {channel_name(url) for url in urls if public_url(url) != url}
        except (SymgraphError, ValueError):  # the tool itself will say what is wrong with them
            return set()

    def _command(self, verb: str, *arguments: str) -> Command:
        return Command(
            [self.program, verb, "-y", "-p", self._setup.inside(self.prefix), *arguments]
        )


def match_spec(action: Action) -> str:
    if action.version:
        exact = f"={action.version}={action.build}" if action.build else f"=={action.version}"
        return f"{action.package}{exact}"
    return f"{action.package} {action.specifier}" if action.specifier else str(action.package)


def channel_name(url: str) -> str:
    """The channel of a package's URL, as people name it."""
    try:
        channel = _SUBDIR.sub("", public_url(url))
    except ValueError:
        return ""
    if channel.startswith(("https://repo.anaconda.com/pkgs/", "pkgs/")):
        return "defaults"
    if channel.endswith((".conda", ".tar.bz2")):  # a lone file, of no channel
        return ""
    return channel.removeprefix("https://conda.anaconda.org/")
