"""Runs in an environment's own Python, from 3.7 on, and notes what Python code asks of the loader.

    python -S import_probe.py RESULTS IMPORT_NAME_OPCODE

Each top-level module is imported in a fork. The name of start-up is "". The probe imports nothing
that has a library, as that would hide the load.
"""

import _imp
import _signal
import os
import site
import sys

SECONDS = 300
loads = []


def frames():
    frame = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def is_native_codes_doing(stack):
    """Whether an extension's start, or an import by native code, is on the way here."""
    for frame in stack:
        code, caller = frame.f_code, frame.f_back
        if code.co_filename == __file__ and code.co_name in ("watching", "exec_dynamic"):
            return True
        if code.co_name == "_find_and_load" and "importlib" not in caller.f_code.co_filename:
            is_statement = caller.f_code.co_code[caller.f_lasti] == IMPORT_NAME
            if not is_statement and "__import__" not in caller.f_code.co_names:
                return True
    return False


def watched(kind, load, describe):
    def watching(*arguments):
        name, flags = describe(*arguments)
        if not name or not isinstance(name, (str, bytes, os.PathLike)):
            return load(*arguments)  # the program itself, or a handle
        stack = list(frames())[1:]
        places = [(frame.f_code.co_filename, frame.f_lineno) for frame in stack]
        record = {
            "kind": kind,
            "name": os.fsdecode(name),
            "global": bool(flags & os.RTLD_GLOBAL),
            "native": is_native_codes_doing(stack),
            "stack": [p for p in places if p[0] != __file__ and not p[0].startswith("<frozen")],
            "works": False,
        }
        loads.append(record)
        result = load(*arguments)
        record["works"] = True
        return result

    return watching


def name_and_flags(name, flags=0):
    return name, flags


def exec_dynamic(module, execute=_imp.exec_dynamic):
    status = execute(module)
    watch_opener(module)
    return status


def watch_opener(module):
    name = getattr(module, "__name__", None)
    if name == "_ctypes":
        module.dlopen = watched("ctypes", module.dlopen, name_and_flags)
    elif name == "_cffi_backend":
        module.load_library = watched("cffi", module.load_library, name_and_flags)
        dlopen = watched("cffi", module.FFI.dlopen, lambda _, *rest: name_and_flags(*rest))
        module.FFI = type("FFI", (module.FFI,), {"dlopen": dlopen})


def modules_in(folder, parents=()):
    """A namespace package gives way to the regular packages inside it."""
    for entry in os.listdir(folder):
        path, (name, _, suffix) = os.path.join(folder, entry), entry.partition(".")
        if not name.isidentifier() or name.startswith("__"):
            continue
        if not suffix and os.path.isdir(path):
            if os.path.exists(os.path.join(path, "__init__.py")):
                yield ".".join((*parents, name))
            elif len(parents) < 2:
                yield from modules_in(path, (*parents, name))
        elif not parents and "." + suffix in (".py", *_imp.extension_suffixes()):
            yield name


def write(name, error):
    with open(RESULTS, "a") as file:
        file.write(ascii((name, {"error": error, "loads": loads})) + "\n")
    loads.clear()


def import_in_a_fork(name):
    child = os.fork()
    if child == 0:
        _signal.alarm(SECONDS)
        error = None
        try:
            __import__(name)
        except BaseException as raised:
            error = f"{type(raised).__name__}: {raised}"
        write(name, error)
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    if status:
        write(name, f"ended with status {status}")


if __name__ == "__main__":
    RESULTS, IMPORT_NAME = sys.argv[1], int(sys.argv[2])
    del sys.argv[1:], sys.path[0]
    _imp.create_dynamic = watched(
        "extension", _imp.create_dynamic, lambda spec, *_: (spec.origin, sys.getdlopenflags())
    )
    _imp.exec_dynamic = exec_dynamic
    if "_ctypes" in sys.builtin_module_names:
        watch_opener(__import__("_ctypes"))
    standard = set(sys.path)
    site.main()
    write("", None)
    folders = [folder for folder in sys.path if folder not in standard and os.path.isdir(folder)]
    for module in sorted({module for folder in folders for module in modules_in(folder)}):
        import_in_a_fork(module)
