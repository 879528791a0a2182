"""The kind of process that an environment runs: its format and its processor."""

import os
import platform
import sys
from collections import Counter
from collections.abc import Sequence

from symgraph.binary.record import Format, Target, Unreadable
from symgraph.environment.files import Files, NativeFile
from symgraph.environment.interpreter import PLATFORMS
from symgraph.model.errors import SymgraphError

_MACHINE_ALIASES = {"arm64": "aarch64", "amd64": "x86_64"}


def this_machine() -> Target:
    formats = {name: binary_format for binary_format, name in PLATFORMS.items()}
    machine = platform.machine().lower()
    return Target(
        formats.get(sys.platform, Format.ELF),
        _MACHINE_ALIASES.get(machine, machine),
        64 if sys.maxsize > 1 << 32 else 32,
        sys.byteorder == "little",
    )


def target_of_program(program: str, files: Files, roots: Sequence[str]) -> Target:
    """The target of `program`. If universal, prefer this machine's, then the commonest one."""
    file = files.open(os.path.abspath(program))
    if not isinstance(file, NativeFile):
        raise SymgraphError(f"{program}: {os.strerror(file)}")
    if isinstance(file.content, Unreadable):
        raise SymgraphError(f"{program} {file.content.reason}")
    wanted = this_machine()
    if file.content.slices and file.content.target.format is not wanted.format:
        wanted = commonest_target(files, roots) or wanted
    return file.content.for_target(wanted).target


def target_of_files(files: Files, roots: Sequence[str], is_installed: bool) -> Target:
    """The target to check loose files for.

    `is_installed` means that a sysroot or a prefix was given, so the files' own target is used.
    Otherwise, files for this system but another processor are checked for this machine.
    """
    found, here = commonest_target(files, roots), this_machine()
    return found if found and (is_installed or found.format != here.format) else here


def commonest_target(files: Files, roots: Sequence[str]) -> Target | None:
    binaries = filter(None, (file.binary for file in files.under(roots)))
    targets = Counter(each.target for binary in binaries for each in (binary, *binary.slices))
    return next((target for target, _ in targets.most_common(1)), None)
