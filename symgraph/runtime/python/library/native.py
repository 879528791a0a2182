"""Calls that reach the loader: ctypes, cffi, `sys.setdlopenflags` and Windows' own."""

import os
import re

from symgraph.loader.process import Mode
from symgraph.runtime.python.dlopen_flags import NAMES, flags_of, mode_of
from symgraph.runtime.python.installation import FLAGS, FLAGS_SOURCE
from symgraph.runtime.python.interpreter import exceptions, operators
from symgraph.runtime.python.interpreter.machine import Machine
from symgraph.runtime.python.interpreter.models import Call, model
from symgraph.runtime.python.library.constants import LIBRARY_LOADER
from symgraph.runtime.python.library.paths import names_in, on_disk, path_text
from symgraph.runtime.python.requests import AddSearchFolder, MissLibrary, OpenLibrary, RaisedError
from symgraph.runtime.python.values import UNBOUND, UNKNOWN, Dict, Instance, Value, surely

_LIBRARY = "ctypes.CDLL"
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")
_STEPS_PER_LOAD = 200


def open_library(machine: Machine, name: Value, flags: Value = 0) -> Value:
    """dlopen. ctypes and cffi add RTLD_NOW, with which glibc still binds lazily if asked to."""
    python = machine.installation.python
    mode = mode_of(flags, python) if isinstance(flags, int) else Mode.NOW
    path = "" if name is None else path_text(machine, name)  # an empty name is the program itself
    if path is None:
        reason = "a library is loaded whose name is not known without running the code"
        return machine.stop_short(reason, is_global=Mode.GLOBAL in mode)
    if path and not isinstance(flags, int):
        machine.stop_short(f"the flags with which {os.path.basename(path)} is loaded are not known")
    if path:
        machine.spend(_STEPS_PER_LOAD)
        machine.request(OpenLibrary(on_disk(machine, path), mode, machine.source))
    return machine.instance(_LIBRARY, _name=path or None)


@model(_LIBRARY, "__init__")
def _ctypes_library(call: Call) -> None:
    machine, made, name = call.machine, call.get(0), call.get(1, "name")
    if isinstance(made, Instance):
        made.slots["_name"] = name
    if call.get(3, "handle", None) is None or UNKNOWN in call.keywords:
        open_library(machine, name, call.get(2, "mode", 0))


@model("_ctypes", "dlopen")
@model("ctypes", "_dlopen")
def _dlopen(call: Call) -> Value:
    return open_library(call.machine, call.get(0), call.get(1, default=0))


@model(LIBRARY_LOADER, "__getattr__ __getitem__ LoadLibrary")
@model("?", "LoadLibrary")
def _load_by_name(call: Call) -> Value:
    name = call.get(1, "name")
    is_private = call.name.endswith("__getattr__") and isinstance(name, str) and name[:1] == "_"
    return UNKNOWN if is_private else open_library(call.machine, name)


@model(LIBRARY_LOADER, "__init__")
def _new_loader(_: Call) -> None:
    return None


@model("?", "dlopen")
def _cffi_dlopen(call: Call) -> Value:
    """`ffi.dlopen(name, flags)`, which takes a bare name as `find_library` does."""
    machine, name = call.machine, call.get(1, "name")
    if isinstance(name, str) and re.fullmatch(r"[\w+-]{1,200}", name):
        name = _find_library(call._replace(arguments=[name])) or name
    open_library(machine, name, call.get(2, "flags", 0))
    return UNKNOWN


@model("?", " ".join(f"RTLD_{name}" for name in NAMES), is_property=True)
def _cffi_flag(call: Call) -> Value:
    return flags_of(call.machine.installation.python).get(call.name.partition("_")[2], 0)


@model("sys", "getdlopenflags")
def _get_flags(call: Call) -> Value:
    return surely(call.machine.read(call.machine.installation.sys, FLAGS))


@model("sys", "setdlopenflags")
def _set_flags(call: Call) -> None:
    machine = call.machine
    machine.write(machine.installation.sys, FLAGS, call.get(0))
    machine.write(machine.installation.sys, FLAGS_SOURCE, machine.source)


@model("os", "add_dll_directory")
@model(_LIBRARY, "AddDllDirectory SetDllDirectoryW")
def _add_folder(call: Call) -> Value:
    machine = call.machine
    folder = path_text(machine, call.get(call.name.startswith(_LIBRARY)))
    if folder is None:
        return machine.stop_short("a folder is added to the DLL search that is not known")
    machine.request(AddSearchFolder(on_disk(machine, folder)))
    return machine.instance("os._AddedDllDirectory")


@model(_LIBRARY, "LoadLibraryW LoadLibraryA LoadLibraryExW LoadLibraryExA")
def _load_library(call: Call) -> Value:
    """kernel32's own call, which gives a null pointer in place of raising."""
    call.machine.last_error = None
    try:
        return open_library(call.machine, call.get(1))
    except RaisedError as error:
        call.machine.last_error = error
        return None


@model("ctypes", "WinError")
def _last_error(call: Call) -> Value:
    error = call.machine.last_error
    return exceptions.exception_object(call.machine, error) if error else UNKNOWN


@model("ctypes.util", "find_library")
def _find_library(call: Call) -> Value:
    """What Python would learn from `ldconfig` and the linker, from the folders that they search."""
    machine, name, installation = call.machine, call.get(0, "name"), call.machine.installation
    python, filesystem = installation.python, installation.filesystem
    listed = operators.lookup(machine, Dict(installation.environ), "LD_LIBRARY_PATH")
    listed = "" if listed is UNBOUND else listed
    if not (isinstance(name, str) and isinstance(listed, str)) or python.platform != "linux":
        return UNKNOWN
    triplets = [f"{lib}/{python.machine}-linux-gnu" for lib in ("/lib", "/usr/lib")]
    folders = [*filter(None, (*triplets, *_SYSTEM_FOLDERS, *listed.split(":")))]
    # Conda's Python is patched to look in its prefix first, and to give the whole path.
    own = os.path.join(python.base_prefix, "lib")
    is_conda = filesystem.is_dir(os.path.join(python.base_prefix, "conda-meta"))
    for folder in [own] * is_conda + folders:
        names = [n for n in names_in(machine, folder) if f"{n}.".startswith(f"lib{name}.so.")]
        if names:
            soname = min(names, key=lambda found: (found.endswith(".so"), len(found)))
            return os.path.join(folder, soname) if is_conda and folder == own else soname
    machine.request(MissLibrary(name))
    return None
