"""Calls that reach the loader: ctypes, cffi, `sys.setdlopenflags` and Windows' own."""

import os
import re
from functools import partial

from symgraph.loader.process import Mode
from symgraph.runtime.python.context import Call, Context, Models
from symgraph.runtime.python.library.paths import on_disk
from symgraph.runtime.python.library.system import dlopen_flags
from symgraph.runtime.python.requests import AddSearchFolder, OpenLibrary, SetFlags
from symgraph.runtime.python.values import (
    UNKNOWN,
    External,
    Model,
    ModelledError,
    Value,
    text_of,
)

# In a value of `sys.getdlopenflags()`, stands for the flags with which the module was entered.
# So a trace that saves, changes and restores the flags holds under any flags.
_INHERITED = 1 << 40
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")
LOADERS = ("ctypes.cdll", "ctypes.pydll", "ctypes.windll", "ctypes.oledll")


def open_library(context: Context, name: Value, flags: Value = 0) -> Value:
    """`ctypes.CDLL(name, flags)`."""
    mode = _mode(context, flags) if isinstance(flags, int) else Mode.NOW
    path = os.fsdecode(name) if isinstance(name, bytes) else text_of(name)
    if name is None or path == "":  # the program itself
        return Model("library", {"_name": None})
    if path is None:
        reason = "a library is loaded whose name is not known without running the code"
        return context.unfollowed(reason, Mode.GLOBAL in mode)
    if not isinstance(flags, int):
        context.unfollowed(f"the flags with which {os.path.basename(path)} is loaded are not known")
    context.request(OpenLibrary(on_disk(context, path), mode, context.line))
    return Model("library", {"_name": path})


def cffi_dlopen(call: Call) -> Value:
    """`ffi.dlopen(name, flags)`, which takes a bare name as `find_library` does."""
    context, name = call.context, call.get(0, "name")
    if isinstance(name, str) and re.fullmatch(r"[\w+-]+", name):
        name = _find_library(call) or name
    return open_library(context, name, call.get(1, "flags", 0))


def cffi_flag(context: Context, name: str) -> Value:
    """`ffi.RTLD_GLOBAL` and its kin."""
    return dlopen_flags(context.installation.python).get(name.removeprefix("RTLD_"), 0)


def loader_attribute(context: Context, name: str) -> Value:
    """An attribute of `ctypes.cdll`: any but its one method loads the library of that name."""
    if name == "LoadLibrary":
        return External("ctypes.CDLL")
    return UNKNOWN if name.startswith("_") else open_library(context, name)


def _mode(context: Context, flags: int) -> Mode:
    mode = Mode.NOW
    for name, bit in dlopen_flags(context.installation.python).items():
        if flags & bit and name in Mode.__members__:
            mode |= Mode[name]
    return mode


def _get_flags(call: Call) -> Value:
    context = call.context
    now, entered = context.importer.state.flags.mode, context.run.flags.mode
    inherits = entered in now
    added = now & ~entered if inherits else now
    bits = dlopen_flags(context.installation.python)
    return sum(bits.get(flag.name or "", 0) for flag in added) | 2 | inherits * _INHERITED


def _set_flags(call: Call) -> Value:
    context, flags = call.context, call.get(0)
    if not isinstance(flags, int):
        return context.unfollowed("the flags given to sys.setdlopenflags are not known", True)
    return context.request(SetFlags(_mode(context, flags), bool(flags & _INHERITED), context.line))


def _add_folder(index: int, call: Call) -> Value:
    folder = text_of(call.get(index))
    if folder is None:
        return call.context.unfollowed("a folder is added to the DLL search that is not known")
    call.context.request(AddSearchFolder(on_disk(call.context, folder)))
    return Model("handle")


def _load_library(call: Call) -> Value:
    """kernel32's own call, which gives a null pointer in place of raising."""
    call.context.last_error = None
    try:
        return open_library(call.context, call.get(1))
    except ModelledError as error:
        call.context.last_error = error
        return None


def _last_error(call: Call) -> Value:
    """`ctypes.WinError()`: the exception for the load that just failed."""
    error = call.context.last_error
    return Model("exception", {"msg": error.message, "error": error}) if error else UNKNOWN


def _find_library(call: Call) -> Value:
    """What `ctypes.util.find_library` would learn from the folders that it has searched."""
    context, name = call.context, call.get(0, "name")
    python, filesystem = context.installation.python, context.installation.filesystem
    if not isinstance(name, str) or python.platform != "linux":
        return UNKNOWN
    pattern = re.compile(rf"lib{re.escape(name)}\.so(\.\d+)*")
    triplets = [f"{lib}/{python.machine}-linux-gnu" for lib in ("/lib", "/usr/lib")]
    listed = (context.installation.variable("LD_LIBRARY_PATH") or "").split(":")
    folders = [*map(filesystem.locate, filter(None, (*triplets, *_SYSTEM_FOLDERS, *listed)))]
    # Conda's Python is patched to look in its prefix first, and to give the whole path.
    own = os.path.join(python.base_prefix, "lib")
    is_conda = filesystem.is_dir(os.path.join(python.base_prefix, "conda-meta"))
    for folder in [own] * is_conda + folders:
        if names := list(filter(pattern.fullmatch, filesystem.entries(folder))):
            soname = min(names, key=lambda found: (found.endswith(".so"), len(found)))
            return os.path.join(folder, soname) if is_conda and folder == own else soname
    return None


def _ctypes_library(call: Call) -> Value:
    if call.get(2, "handle", None) is not None:
        return Model("library", {"_name": call.get(0, "name")})
    return open_library(call.context, call.get(0, "name"), call.get(1, "mode", 0))


MODELS: Models = {
    **{f"ctypes.{kind}DLL": _ctypes_library for kind in ("C", "Py", "Win", "Ole")},
    **{f"library.LoadLibrary{end}": _load_library for end in ("W", "A", "ExW", "ExA")},
    "_ctypes.dlopen": _ctypes_library,
    "ctypes._dlopen": _ctypes_library,
    "ctypes.WinError": _last_error,
    "ctypes.util.find_library": _find_library,
    "library.AddDllDirectory": partial(_add_folder, 1),
    "library.SetDllDirectoryW": partial(_add_folder, 1),
    "loader.__getitem__": lambda call: open_library(call.context, call.get(1)),
    "os.add_dll_directory": partial(_add_folder, 0),
    "sys.getdlopenflags": _get_flags,
    "sys.setdlopenflags": _set_flags,
}
