"""Where each kind of Python installation keeps its packages."""

import os
import re
from collections.abc import Mapping

from symgraph.environment.filesystem import FileSystem

WINDOWS_RUNTIME = re.compile(r"python(\d)(\d+)(t?)\.dll")
_CONDA_RECORD = re.compile(r"python-\d.*\.json")
_DECLARED_SITE = re.compile(r'"python_site_packages_path":\s*"([^"\\]+)"')
_FRAMEWORK = re.compile(r"\.framework/Versions/(\d+\.\d+)$")
_WINDOWS_VARIANTS = {"aarch64": "-arm64", "i686": "-32"}


def site_folders(
    prefix: str, name: str, variables: Mapping[str, str], filesystem: FileSystem
) -> list[str]:
    """The possible site folders of `prefix`. `name` is the standard library's folder name."""
    layouts = [
        f"lib64/{name}/site-packages",
        f"lib/{name}/site-packages",
        "Lib/site-packages",
        # Debian's.
        f"local/lib/{name}/dist-packages",
        "lib/python3/dist-packages",
    ]
    if _adds_usr_local(prefix, name, variables, filesystem):
        layouts[:0] = (f"local/{layout}" for layout in layouts[:2])
    layouts[:0] = _conda_site_folders(prefix, filesystem)
    return [os.path.join(prefix, *layout.split("/")) for layout in layouts]


def user_site(
    base: str, name: str, machine: str, variables: Mapping[str, str], filesystem: FileSystem
) -> str | None:
    """The user's site folder. `name` is like `python3.12`, or `python312.dll` on Windows."""
    if _is_user_site_disabled(variables):
        return None
    if name.endswith(".dll"):
        version = name.removesuffix(".dll").capitalize() + _WINDOWS_VARIANTS.get(machine, "")
        variable, outer, inner = "APPDATA", "Python", version
    elif framework := _FRAMEWORK.search(base):
        variable, outer, inner = "HOME", f"Library/Python/{framework[1]}", "lib/python"
    else:
        variable, outer, inner = "HOME", ".local", f"lib/{name}"
    home = variables.get(variable)
    top = variables.get("PYTHONUSERBASE") or (home and os.path.join(home, outer))
    if not top:
        return None
    return filesystem.real(os.path.join(filesystem.locate(top), inner, "site-packages"))


def path_file(prefix: str, filesystem: FileSystem) -> str | None:
    """The `._pth` file of an embedded Python, which replaces its whole search path."""
    entries = filesystem.entries(prefix)
    # The file named after the DLL takes priority over the one named after the program.
    stems = [name.removesuffix(".dll") for name in entries if WINDOWS_RUNTIME.fullmatch(name)]
    names = (f"{stem}._pth" for stem in (*stems, "python"))
    return next((os.path.join(prefix, name) for name in names if name in entries), None)


def listed_folders(file: str, filesystem: FileSystem) -> tuple[list[str], bool]:
    """The entries of a `._pth` file, and whether it asks for the usual site folders too."""
    lines = [
        line.partition("#")[0].strip() for line in filesystem.read_text_or_empty(file).split("\n")
    ]
    written = (line.replace("\\", "/") for line in lines if line and not line.startswith("import "))
    folders = (os.path.join(os.path.dirname(file), filesystem.locate(each)) for each in written)
    return [*filter(filesystem.is_dir, folders)], "import site" in lines


def _is_user_site_disabled(variables: Mapping[str, str]) -> bool:
    return variables.get("PYTHONNOUSERSITE", "0") not in ("", "0")


def _adds_usr_local(
    prefix: str, name: str, variables: Mapping[str, str], filesystem: FileSystem
) -> bool:
    """Whether `site` adds /usr/local. Fedora's does, unless user site is off or in an RPM build."""
    is_off = _is_user_site_disabled(variables) or "RPM_BUILD_ROOT" in variables
    if is_off or os.path.basename(prefix) != "usr":
        return False
    files = (os.path.join(prefix, lib, name, "site.py") for lib in ("lib64", "lib"))
    return any("RPM_BUILD_ROOT" in filesystem.read_text_or_empty(file) for file in files)


def _conda_site_folders(prefix: str, filesystem: FileSystem) -> list[str]:
    """The site folder named in Python's conda record (CEP 17), if it is inside the prefix."""
    folder = os.path.join(prefix, "conda-meta")
    records = filter(_CONDA_RECORD.fullmatch, filesystem.entries(folder))
    texts = (filesystem.read_text_or_empty(os.path.join(folder, name)) for name in records)
    found = [path for text in texts for path in _DECLARED_SITE.findall(text)]
    return [path for path in found if not (path.startswith("/") or ".." in path or ":" in path)]
