"""The folders in which R looks for packages: `.libPaths()`."""

import os
import re
from collections.abc import Iterator, Mapping

from symgraph.environment.expansion import expand
from symgraph.environment.filesystem import FileSystem
from symgraph.model.finding import Unchecked

_DEBIANS_LIBRARIES = ("/usr/local/lib/R/site-library", "/usr/lib/R/site-library")
_CHANGES_FOLDERS = re.compile(r"^[^#\n]*(?:\.libPaths\([^)]|renv|source\(|R_LIBS)", re.M)
_SETTING = re.compile(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*$", re.M)


def library_folders(home: str, filesystem: FileSystem, variables: Mapping[str, str]) -> list[str]:
    values = _with_renviron(home, filesystem, variables)
    base = filesystem.read_text_or_empty(os.path.join(home, "library", "base", "DESCRIPTION"))
    version = "".join(re.findall(r"(?m)^Version: *(\S+)", base)[:1])
    short, platform = version.rpartition(".")[0], values.get("R_PLATFORM", "")
    machine, system = platform.partition("-")[0], platform.split("-", 2)[-1]
    personal = f"~/R/{platform}-library/{short}"
    if "R.framework" in home:
        personal = f"~/Library/R/{machine.replace('aarch64', 'arm64')}/{short}/library"
    site = os.path.join(home, "site-library")
    codes = {"V": version, "v": short, "p": platform, "a": machine, "o": system, "%": "%"}
    codes |= {"U": personal, "S": site}

    def listed(name: str, default: str) -> list[str]:
        text = re.sub("%(.)", lambda code: codes.get(code[1], code[0]), values.get(name) or default)
        return text.split(":")

    entries = [*values.get("R_LIBS", "").split(":"), *listed("R_LIBS_USER", "%U")]
    entries += listed("R_LIBS_SITE", "%S")
    if home == filesystem.locate("/usr/lib/R"):
        entries += _DEBIANS_LIBRARIES
    at_home = (values.get("HOME", "~") + e[1:] if e.startswith("~/") else e for e in entries if e)
    folders = [*map(filesystem.locate, at_home), os.path.join(home, "library")]
    real = filter(None, (filesystem.real(os.path.abspath(folder)) for folder in folders))
    return list(dict.fromkeys(filter(filesystem.is_dir, real)))


def unread_settings(
    home: str, filesystem: FileSystem, variables: Mapping[str, str]
) -> Iterator[Unchecked]:
    """The R start-up files that may change the library folders, and that we do not evaluate."""
    own = variables.get("HOME") and os.path.join(variables["HOME"], ".Rprofile")
    named = filter(None, (variables.get("R_PROFILE"), variables.get("R_PROFILE_USER") or own))
    here = [] if filesystem.image else map(os.path.abspath, (".Rprofile", ".Renviron"))
    at_home = filesystem.locate(os.path.join(variables.get("HOME", ""), ".Renviron"))
    for path in (os.path.join(home, "etc", "Rprofile.site"), *map(filesystem.locate, named), *here):
        if path != at_home and _CHANGES_FOLDERS.search(filesystem.read_text_or_empty(path)):
            reason = "may give R other libraries. To check one, add `-e R_LIBS=FOLDER`"
            yield Unchecked(path, reason)


def _with_renviron(
    home: str, filesystem: FileSystem, variables: Mapping[str, str]
) -> dict[str, str]:
    """R reads its own file of variables, then the site's, then the user's."""
    values = {**variables, "R_HOME": home}
    own = values.get("HOME") and os.path.join(values["HOME"], ".Renviron")
    site, user = values.get("R_ENVIRON"), values.get("R_ENVIRON_USER") or own
    paths = [
        os.path.join(home, "etc", "Renviron"),
        filesystem.locate(site) if site else os.path.join(home, "etc", "Renviron.site"),
        *([filesystem.locate(user)] if user else []),
    ]
    for path in paths:
        for name, text in _SETTING.findall(filesystem.read_text_or_empty(path)):
            # Unlike a shell, R needs no quotes around a space.
            value = expand(text, values) or expand(f'"{text}"', values)
            values.update({name: value} if value and "\0" not in value else {})
    return values
