"""Runs under Wine. Imports the modules of each set, and prints what each did and loaded.

    python.exe probe.py SETS.json

Lines go to standard error, so that Wine's own messages fall between them in order.
"""

import ctypes
import importlib
import json
import os
import sys
from ctypes import wintypes

kernel32 = ctypes.WinDLL("kernel32")


def loaded():
    handles, size = (wintypes.HMODULE * 16384)(), wintypes.DWORD()
    kernel32.K32EnumProcessModules(
        wintypes.HANDLE(-1), handles, ctypes.sizeof(handles), ctypes.byref(size)
    )
    return set(handles[: size.value // ctypes.sizeof(wintypes.HMODULE)])


def path_of(handle):
    path = ctypes.create_unicode_buffer(4096)
    kernel32.GetModuleFileNameW(wintypes.HMODULE(handle), path, len(path))
    return path.value


def try_set(steps):
    path, at_start = os.environ["PATH"], loaded()
    for step in steps:
        before, error = loaded(), None
        try:
            importlib.import_module(step)
        except (ImportError, OSError) as raised:
            error = repr(raised)
            # Wine keeps the dependencies of a DLL that failed to load.
            for _ in range(10):
                for handle in loaded() - before:
                    kernel32.FreeLibrary(wintypes.HMODULE(handle))
        files = [*map(path_of, loaded() - at_start)]
        print("probe:", json.dumps([step, error, files]), file=sys.stderr, flush=True)
    os.environ["PATH"] = path
    kernel32.SetDllDirectoryW(None)
    for handle in getattr(sys.modules.get(steps[0].partition(".")[0]), "handles", ()):
        handle.close()


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        for steps in json.load(file):
            try_set(steps)
