"""Really imports packages, each trial in a fork, and prints a line of JSON for each.

python -S probe.py SITE_FOLDER STANDARD_MODULE,... MODULE[,MODULE]...
"""

import _imp
import ctypes
import json
import os
import signal
import site
import sys

loads = []


def watched(load, describe):
    def watching(*arguments):
        record = [*describe(*arguments), False]
        loads.append(record)
        result = load(*arguments)
        record[-1] = True
        return result

    return watching


def outcome(name):
    error = None
    try:
        __import__(name)
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}"
    result = {"error": error, "loads": loads[:]}
    loads.clear()
    return result


if __name__ == "__main__":
    _, folder, standard, *trials = sys.argv
    for name in standard.split(","):
        __import__(name)
    _imp.create_dynamic = watched(
        _imp.create_dynamic, lambda spec: (spec.origin, sys.getdlopenflags())
    )
    ctypes._dlopen = watched(ctypes._dlopen, lambda name, mode: (os.fspath(name), mode))
    site.addsitedir(folder)
    site.execsitecustomize()
    for trial in trials:
        if os.fork() == 0:
            signal.alarm(60)
            print(json.dumps([outcome(name) for name in trial.split(",")]), flush=True)
            os._exit(0)
        if status := os.wait()[1]:
            sys.exit(f"importing {trial} ended with status {status}")
