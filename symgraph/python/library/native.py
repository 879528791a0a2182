"""Calls that reach the loader: ctypes, cffi, `sys.setdlopenflags` and Windows' own."""

import ntpath
import os
import re

from msgspec.structs import replace

from symgraph.loader.process import Mode
from symgraph.python.dlopen_flags import NAMES, flags_of, mode_of
from symgraph.python.installation import DLL_FLAGS, DLL_FOLDER, FLAGS, FLAGS_SOURCE
from symgraph.python.interpreter import exceptions, operators
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.library.constants import LIBRARY_LOADER
from symgraph.python.library.paths import names_in, on_disk, path_text
from symgraph.python.requests import (
    AddSearchFolder,
    MissLibrary,
    OpenLibrary,
    RaisedError,
    RemoveSearchFolder,
)
from symgraph.python.values import UNBOUND, UNKNOWN, Dict, Instance, Value, surely

_LIBRARY = "ctypes.CDLL"
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")
_STEPS_PER_LOAD = 200
_ADDED_FOLDER, _REQUEST = "os._AddedDllDirectory", "<request>"
# LoadLibraryEx's flags. LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, 0x1000, stands for three of the others.
_ALTERED_SEARCH, _OWN_FOLDER, _SEARCH_FLAGS = 0x8, 0x100, 0x1F00
_SEARCHED_BY = {
    _OWN_FOLDER: Mode.WITHOUT_OWN_FOLDER,
    0x1200: Mode.WITHOUT_PROGRAM_FOLDER,
    0x1400: Mode.WITHOUT_ADDED_FOLDERS,
    0x1800: Mode.WITHOUT_SYSTEM_FOLDER,
}


def open_library(
    evaluator: Evaluator, name: Value, flags: Value = 0, winmode: Value = None
) -> Value:
    """dlopen. ctypes and cffi add RTLD_NOW, with which glibc still binds lazily if asked to.

    On Windows it is LoadLibraryEx with the flags in `winmode`. None means Python's default.
    """
    path = "" if name is None else path_text(evaluator, name)  # an empty name is the program itself
    if evaluator.installation.is_windows:
        flags, mode = _windows_mode(evaluator, winmode, path or "")
    else:
        mode = mode_of(flags, evaluator.installation.python) if isinstance(flags, int) else Mode.NOW
    is_relative = path and os.sep in path and not os.path.isabs(path)
    if path is None or (is_relative and evaluator.has_changed_folder):
        reason = "a library is loaded whose name is not known without running the code"
        return evaluator.not_followed(reason, is_global=Mode.GLOBAL in mode)
    if path and not isinstance(flags, int):
        evaluator.not_followed(
            f"the flags with which {os.path.basename(path)} is loaded are not known"
        )
    if path:
        evaluator.spend(_STEPS_PER_LOAD)
        _open(evaluator, OpenLibrary(on_disk(evaluator, path), mode, evaluator.source))
    return evaluator.instance(_LIBRARY, _name=path or None)


def _open(evaluator: Evaluator, request: OpenLibrary) -> None:
    path = request.name
    may_be_made = evaluator.may_have_made_files and os.path.isabs(path) and not evaluator.catching
    if may_be_made and evaluator.surroundings.real(path) is None:
        condition = evaluator.condition("the code before it does not make the file")
        evaluator.perhaps(condition, lambda: evaluator.request(request))
    else:
        evaluator.request(request)


def _windows_mode(evaluator: Evaluator, flags: Value, path: str) -> tuple[Value, Mode]:
    """The effective flags, and the search mode that they select."""
    if flags is None:
        return 0, Mode.NOW
    if isinstance(flags, int) and not flags & _SEARCH_FLAGS:
        default = surely(evaluator.read(evaluator.installation.sys, DLL_FLAGS))
        if default is not UNBOUND:
            own = _OWN_FOLDER if flags & _ALTERED_SEARCH else 0
            flags = default | own if isinstance(default, int) else UNKNOWN
        elif flags & _ALTERED_SEARCH and ntpath.dirname(path):
            return flags, Mode.WITH_PATH | Mode.WITHOUT_ADDED_FOLDERS | Mode.WITHOUT_PROGRAM_FOLDER
        else:
            return flags, Mode.WITH_PATH | Mode.WITHOUT_ADDED_FOLDERS | Mode.WITHOUT_OWN_FOLDER
    mode = Mode.NOW
    for bits, without in _SEARCHED_BY.items() if isinstance(flags, int) else ():
        mode |= Mode.NOW if flags & bits else without
    return flags, mode


@model(_LIBRARY, "__init__")
def _ctypes_library(call: ModelCall) -> None:
    evaluator, made, name = call.evaluator, call.get(0), call.get(1, "name")
    if isinstance(made, Instance):
        made.slots["_name"] = name
    if call.get(3, "handle", None) is None or UNKNOWN in call.keywords:
        open_library(evaluator, name, call.get(2, "mode", 0), call.get(6, "winmode", None))


@model("_ctypes", "dlopen")
@model("ctypes", "_dlopen")
def _dlopen(call: ModelCall) -> Value:
    return open_library(call.evaluator, call.get(0), call.get(1, default=0))


@model(LIBRARY_LOADER, "__getattr__ __getitem__ LoadLibrary")
@model("?", "LoadLibrary")
def _load_by_name(call: ModelCall) -> Value:
    name = call.get(1, "name")
    is_private = call.name.endswith("__getattr__") and isinstance(name, str) and name[:1] == "_"
    return UNKNOWN if is_private else open_library(call.evaluator, name)


@model(LIBRARY_LOADER, "__init__")
def _new_loader(_: ModelCall) -> None:
    return None


@model("?", "dlopen")
def _cffi_dlopen(call: ModelCall) -> Value:
    """`ffi.dlopen(name, flags)`, which takes a bare name as `find_library` does."""
    evaluator, name = call.evaluator, call.get(1, "name")
    if isinstance(name, str) and re.fullmatch(r"[\w+-]{1,200}", name):
        name = _find_library(replace(call, arguments=[name])) or name
    flags = call.get(2, "flags", 0)
    has_folder = ntpath.dirname(path_text(evaluator, name) or "")
    open_library(evaluator, name, flags, None if has_folder and flags == 0 else flags)
    return UNKNOWN


@model("?", " ".join(f"RTLD_{name}" for name in NAMES), is_property=True)
def _cffi_flag(call: ModelCall) -> Value:
    return flags_of(call.evaluator.installation.python).get(call.name.partition("_")[2], 0)


@model("sys", "getdlopenflags")
def _get_flags(call: ModelCall) -> Value:
    return surely(call.evaluator.read(call.evaluator.installation.sys, FLAGS))


@model("sys", "setdlopenflags")
def _set_flags(call: ModelCall) -> None:
    evaluator = call.evaluator
    evaluator.write(evaluator.installation.sys, FLAGS, call.get(0))
    evaluator.write(evaluator.installation.sys, FLAGS_SOURCE, evaluator.source)


@model("os", "add_dll_directory")
@model(_LIBRARY, "AddDllDirectory")
def _add_folder(call: ModelCall) -> Value:
    evaluator, is_os_function = call.evaluator, call.name.startswith("os.")
    written = path_text(evaluator, call.get(0, "path") if is_os_function else call.get(1))
    if written is None:
        return evaluator.not_followed("a folder is added to the DLL search that is not known")
    folder = on_disk(evaluator, written)
    if not (ntpath.splitdrive(written)[0] or os.path.isabs(folder)):
        error = evaluator.error("OSError", f"[WinError 87] The parameter is incorrect: {written!r}")
    elif _is_absent(evaluator, folder):
        reason = f"[WinError 2] The system cannot find the file specified: {written!r}"
        error = evaluator.error("FileNotFoundError", reason)
    else:
        added = AddSearchFolder(folder, (evaluator.module.name, len(evaluator.trace.events)))
        evaluator.request(added)
        return evaluator.instance(_ADDED_FOLDER, path=written, **{_REQUEST: added})
    if is_os_function:
        raise error
    return None


def _is_absent(evaluator: Evaluator, folder: str) -> bool:
    """Whether `folder` is missing, ignoring case. A path with a drive letter may exist."""
    return os.path.isabs(folder) and not evaluator.surroundings.exists_in_any_case(folder)


@model(_ADDED_FOLDER, "__enter__")
def _enter_folder(call: ModelCall) -> Value:
    return call.get(0)


@model(_ADDED_FOLDER, "__exit__ close")
def _remove_folder(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance) and isinstance(
        added := made.slots.get(_REQUEST), AddSearchFolder
    ):
        call.evaluator.request(RemoveSearchFolder(added))


@model(_LIBRARY, "SetDllDirectoryW SetDllDirectoryA")
def _set_folder(call: ModelCall) -> Value:
    evaluator = call.evaluator
    written = "" if call.get(1) is None else path_text(evaluator, call.get(1))
    if written is None:
        return evaluator.not_followed("a folder is added to the DLL search that is not known")
    evaluator.write(evaluator.installation.sys, DLL_FOLDER, written and on_disk(evaluator, written))
    return 1


@model(_LIBRARY, "SetDefaultDllDirectories")
def _set_default_flags(call: ModelCall) -> Value:
    call.evaluator.write(call.evaluator.installation.sys, DLL_FLAGS, call.get(1))
    return 1


@model(_LIBRARY, "LoadLibraryW LoadLibraryA LoadLibraryExW LoadLibraryExA dlopen")
def _load_library(call: ModelCall) -> Value:
    """kernel32's or libc's own function, which returns a null pointer and does not raise."""
    call.evaluator.last_error = None
    try:
        return open_library(call.evaluator, call.get(1), call.get(2), call.get(3, default=0))
    except RaisedError as error:
        call.evaluator.last_error = error
        return None


@model("ctypes", "WinError")
def _last_error(call: ModelCall) -> Value:
    error = call.evaluator.last_error
    return exceptions.exception_object(call.evaluator, error) if error else UNKNOWN


@model("ctypes.util", "find_library")
def _find_library(call: ModelCall) -> Value:
    """Python asks `ldconfig` and the linker. We look in the folders that they search."""
    evaluator, name, installation = call.evaluator, call.get(0, "name"), call.evaluator.installation
    python = installation.python
    listed = operators.lookup(evaluator, Dict(installation.environ), "LD_LIBRARY_PATH")
    listed = "" if listed is UNBOUND else listed
    if not (isinstance(name, str) and isinstance(listed, str)) or python.platform != "linux":
        return UNKNOWN
    triplets = [f"{lib}/{python.machine}-linux-gnu" for lib in ("/lib", "/usr/lib")]
    folders = [*filter(None, (*triplets, *_SYSTEM_FOLDERS, *listed.split(":")))]
    # Conda's Python is patched to look in its prefix first, and to give the whole path.
    own = os.path.join(python.base_prefix, "lib")
    is_conda = evaluator.surroundings.is_dir(os.path.join(python.base_prefix, "conda-meta"))
    for folder in [own] * is_conda + folders:
        start = f"lib{name}.so"
        names = [n for n in names_in(evaluator, folder, start) if f"{n}.".startswith(f"{start}.")]
        if names:
            soname = min(names, key=lambda found: (found.endswith(".so"), len(found)))
            return os.path.join(folder, soname) if is_conda and folder == own else soname
    evaluator.request(MissLibrary(name))
    return None
