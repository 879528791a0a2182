"""Runs in an environment's own Python, from 3.7 on, and really takes steps.

    python probe.py RESULTS together STEP...      all in this process
    python probe.py RESULTS apart MODULE...       each in a process of its own

Importing `a.b` imports `a` first, so `apart` forks after a package to spare importing it again.
It imports nothing that has a library before the steps, as that would change what they find.
"""

import _imp
import os
import sys

SECONDS = 600
refusals = []
"""What the loader refused, whether or not the code that asked let the error out."""


def watched(load, name_of):
    def watching(what, *more):
        try:
            module = load(what, *more)
        except (ImportError, OSError) as error:
            refusals.append((name_of(what), str(error)))
            raise
        if getattr(module, "__name__", None) == "_ctypes":
            watched_modules.append(module)
        return module

    return watching


def watch_ctypes(module, execute=_imp.exec_dynamic):
    result = execute(module)
    if module in watched_modules:
        module.dlopen = watched(module.dlopen, str)
    return result


def take(step):
    __import__("_signal").alarm(SECONDS)
    try:
        if "/" in step:
            __import__("ctypes").CDLL(step)
        else:
            __import__(step)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    finally:
        __import__("_signal").alarm(0)
    return None


def write(name, **result):
    with open(results, "a") as file:
        file.write(ascii((name, result)) + "\n")


def in_child(name, work):
    child = os.fork()
    if child == 0:
        work()
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    if status:
        write(name, error=f"ended with status {status}", crashed=True)


def apart(name, wanted):
    error = take(name)
    inside = [module for module in wanted if module.startswith(name + ".")]
    for module in [name, *inside] if error else [name]:
        write(module, error=error, refusals=refusals)
    depth = name.count(".") + 2
    for child in () if error else {".".join(m.split(".")[:depth]) for m in inside}:
        in_child(child, lambda child=child: apart(child, inside))


def together(steps):
    errors = [error for error in map(take, steps) if error]
    with open("/proc/self/maps") as maps:
        mapped = sorted({line.split(None, 5)[-1].strip() for line in maps if ".so" in line})
    write("", error=errors[0] if errors else None, refusals=refusals, mapped=mapped)


if __name__ == "__main__":
    _, results, manner, *names = sys.argv
    del sys.argv[1:], sys.path[0]
    watched_modules = []
    _imp.create_dynamic = watched(_imp.create_dynamic, lambda spec: spec.origin)
    _imp.exec_dynamic = watch_ctypes
    if manner == "together":
        in_child("", lambda: together(names))
    else:
        for top in {name.partition(".")[0] for name in names}:
            in_child(top, lambda top=top: apart(top, names))
