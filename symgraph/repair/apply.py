"""Runs a plan with the environment's own package manager. Nothing else in symgraph changes one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence

import platformdirs

from symgraph.model.action import Action, ActionKind
from symgraph.model.errors import SymgraphError
from symgraph.repair.commands import Commands
from symgraph.repair.shell import shell_line

Arguments = tuple[str, ...]


def commands_of(actions: Iterable[Action]) -> list[Arguments]:
    """Each once. The host's are left out: they are for a person to run."""
    own = (step for step in actions if step.kind is not ActionKind.HOST_INSTALL)
    return list(dict.fromkeys(step.command for step in own if step.command))


def require_changeable(commands: Commands) -> None:
    """Checked before the search, so that a refusal comes at once."""
    environment = commands.setup.environment
    prefix, python = environment.prefix, environment.python
    if prefix is None:
        raise SymgraphError("--apply needs an environment, and this is only a folder")
    if environment.filesystem.sysroot or (python and python.platform != sys.platform):
        raise SymgraphError(f"{prefix}: is of another system. Run the plan's commands there")
    if python and commands.is_system_python(python):
        raise SymgraphError(
            f"{prefix}: is the system's Python, which --apply does not change. Make a virtual "
            "environment, or use the system's package manager"
        )
    own = [site for site in python.site_folders if environment.contains(site)] if python else []
    for folder in (prefix, os.path.join(prefix, "conda-meta"), *own):
        # To root, every folder is writable. One without write bits is still meant to stay as it is.
        is_locked = os.path.isdir(folder) and not os.stat(folder).st_mode & 0o222
        if is_locked or (os.path.isdir(folder) and not os.access(folder, os.W_OK)):
            raise SymgraphError(f"{folder}: is read-only, so --apply cannot change it")


def save_undo(undo: Sequence[Arguments], platform: str) -> str:
    """Write the commands to a script, and return its path."""
    folder = os.path.join(platformdirs.user_state_dir("symgraph"), "undo")
    suffix, start = (".bat", []) if platform == "win32" else (".sh", ["#!/bin/sh", "set -e"])
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor, path = tempfile.mkstemp(suffix, time.strftime("%Y-%m-%d-%H%M%S-"), folder)
        with open(descriptor, "wb") as file:
            lines = (*start, *(shell_line(command, platform) for command in undo))
            file.writelines(os.fsencode(line + os.linesep) for line in lines)
        os.chmod(path, 0o700)
    except OSError as error:
        raise SymgraphError(
            f"{folder}: cannot save the undo commands, so nothing was changed: {error.strerror}"
        ) from error
    return path


def run_command(command: Arguments, variables: Mapping[str, str]) -> str | None:
    """Why it failed, if it did. Its output goes to standard error, apart from the report."""
    try:
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, stdout=2)
    except OSError as error:
        return f"{command[0]} cannot be started: {error.strerror}"
    return f"{command[0]} ended with status {done.returncode}" if done.returncode else None
