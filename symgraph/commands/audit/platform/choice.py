"""The platforms for which to audit an archive."""

import os
from collections import Counter
from dataclasses import replace

from symgraph.binary.record import Binary, Format
from symgraph.commands.audit.staging.stage import AuditSetup
from symgraph.environment.archives.archive import Archive
from symgraph.environment.archives.platforms import Platform, System
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.environment import Environment
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem
from symgraph.loader.linux import MUSL, libc_of

_SYSTEMS = {Format.ELF: System.GLIBC, Format.MACHO: System.MACOS, Format.PE: System.WINDOWS}


def platforms_for(archive: Archive, setup: AuditSetup) -> list[Platform]:
    """The platforms that the archive shares with the prefix and its companions.

    If the archive claims any platform, the prefix and the companions choose one.
    """
    by_name = _platforms_of_others(setup)
    platforms = list(archive.platforms)
    if not platforms:
        tag = "any" if archive.is_wheel else "noarch"
        theirs = next(iter(by_name.values()), None) or _platform_of_files(archive, setup)
        platforms = [replace(platform, tag=tag, version=None) for platform in theirs]
    for name, theirs in by_name.items():
        kinds = {(platform.system, platform.machine) for platform in theirs}
        shared = [each for each in platforms if (each.system, each.machine) in kinds]
        if not shared:
            other = f"{theirs[0].system} on {theirs[0].machine}"
            raise RefusedError(f"is for {platforms[0].tag}, and {name} is for {other}")
        platforms = shared
    return platforms if archive.platforms else platforms[:1]


def _platforms_of_others(setup: AuditSetup) -> dict[str, list[Platform]]:
    """What the prefix and each companion are built for, as far as they say."""
    by_name, base = {}, setup.base
    executable = base.python.executable if base and base.python else None
    if base and executable and (python := base.files.binary(executable)):
        by_name[str(base.prefix)] = [_platform_of(each) for each in (python, *python.slices)]
    others = (other for other in setup.companions if other.platforms)
    return by_name | {os.path.basename(other.path): list(other.platforms) for other in others}


def _platform_of_files(archive: Archive, setup: AuditSetup) -> list[Platform]:
    root = str(archive.contents.folder)
    files = Environment(Files(FileSystem(), setup.store), None, None, [root]).all_binaries
    platforms = Counter(_platform_of(file.binary) for file in files if file.binary)
    return [each for each, _ in platforms.most_common() if "GPU" not in each.machine]


def _platform_of(binary: Binary) -> Platform:
    system = System.MUSL if libc_of(binary) == MUSL else _SYSTEMS[binary.target.format]
    return Platform("", system, binary.target.machine)
