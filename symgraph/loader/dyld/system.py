"""The parts of macOS that are not on this disk."""

import platform
import plistlib
from xml.parsers.expat import ExpatError

from symgraph.loader.process import Machine
from symgraph.model.known import any_of, read_table

_KNOWN = read_table(__package__, "system.toml")
FOLDERS: tuple[str, ...] = tuple(_KNOWN["folders"]["names"])
LIBRARIES = any_of(_KNOWN["libraries"]["names"])
RUNTIMES = any_of(_KNOWN["runtimes"]["names"])
FRAMEWORKS = any_of(_KNOWN["frameworks"]["names"])
INTERPRETER = any_of(_KNOWN["interpreter"]["names"])
NEVER_IN_SYSTEM = any_of(_KNOWN["never_in_system"]["names"])

APPLE_NAMES = {"aarch64": "arm64", "i686": "i386"}
_FIRST_ON_ARM = (11, 0)
# What macOS 11 and later tell a program that was built with an older SDK.
_COMPATIBILITY_ALIAS = "10.16"


def version_of(machine: Machine) -> tuple[int, ...] | None:
    """The version of macOS to judge by, if one is given or this is a Mac."""
    version = machine.system_version or _installed_version(machine)
    if version is None:
        return None
    return max((*version, 0)[: max(2, len(version))], first_version_on(machine.target.machine))


def first_version_on(processor: str) -> tuple[int, ...]:
    return _FIRST_ON_ARM if processor == "aarch64" else ()


def _installed_version(machine: Machine) -> tuple[int, ...] | None:
    filesystem = machine.files.filesystem
    try:
        if filesystem.sysroot:
            path = filesystem.locate("/System/Library/CoreServices/SystemVersion.plist")
            text = plistlib.loads(filesystem.read_bytes(path))["ProductVersion"]
        else:
            text = platform.mac_ver()[0]
        return None if text == _COMPATIBILITY_ALIAS else tuple(map(int, str(text).split(".")))
    except (OSError, ValueError, KeyError, TypeError, ExpatError):
        return None
