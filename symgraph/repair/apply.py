"""Runs a plan with the environment's own package manager. Nothing else in symgraph changes one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import platformdirs

from symgraph.environment.filesystem import is_under
from symgraph.environment.python import Python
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
    if python:
        _refuse_system(python, commands)
    own = [site for site in python.site_folders if environment.contains(site)] if python else []
    _refuse_read_only([prefix, os.path.join(prefix, "conda-meta"), *own])


def require_applicable(actions: Iterable[Action], commands: Commands) -> None:
    """A plan may reach outside the environment, as into the Python that a venv inherits from."""
    packages = (commands.setup.installed(step) for step in actions if step.command and step.package)
    folders = [*filter(None, map(commands.site_folder, packages))]
    if python := commands.setup.environment.python:
        outside = (folder for folder in folders if not is_under(folder, python.prefix))
        if any(is_under(folder, python.base_prefix) for folder in outside):
            _refuse_system(replace(python, prefix=python.base_prefix), commands)
    _refuse_read_only(folders)


def _refuse_system(python: Python, commands: Commands) -> None:
    if commands.is_system_python(python):
        raise SymgraphError(
            f"{python.prefix}: is the system's Python, which --apply does not change. Make a "
            "virtual environment, or use the system's package manager"
        )


def _refuse_read_only(folders: Iterable[str]) -> None:
    for folder in filter(os.path.isdir, folders):
        # To root, every folder is writable. One without write bits is still meant to stay as it is.
        if not os.stat(folder).st_mode & 0o222 or not os.access(folder, os.W_OK):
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
