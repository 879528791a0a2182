"""Compare the model of `import X` with what the environment's Python really loads.

    python -m checks.imports PREFIX:MODULE[,MODULE...] ...

Each module is imported in a process of its own, under glibc's LD_DEBUG. A probe marks the loads
that Python code asks for. Any other load, with all that it brings in, is native code's doing, which
no reading of the sources could predict: those files are listed and left out of recall.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field

from symgraph.binary.cache import Cache
from symgraph.binary.store import Store
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.interpreter import find_executable, find_python
from symgraph.loader.process import Machine, Mode
from symgraph.loader.select import loader_for
from symgraph.runtime.python.runtime import PythonRuntime

MIN_PRECISION, MIN_RECALL = 0.95, 0.90

# Runs in any Python from 3.6 on, and imports nothing that has a file.
PROBE = r"""
import _imp, posix, sys
IMPORT_NAME = int(sys.argv[2])
def imported_by_native_code():
    frame = sys._getframe(2)
    while frame.f_back:
        caller = frame.f_back
        if frame.f_code.co_name == "_find_and_load":
            code = caller.f_code
            if code.co_name == "_call_with_frames_removed":
                if caller.f_locals["f"].__name__.endswith("_dynamic"):
                    return True
            elif "importlib" not in code.co_filename and "__import__" not in code.co_names:
                if code.co_code[caller.f_lasti] != IMPORT_NAME:
                    return True
        frame = caller
    return False
def mark(name, flags):
    if name and not imported_by_native_code():
        posix.write(2, ("\nASKED %d %s\n" % (flags & 0x100 != 0, name)).encode())
create = _imp.create_dynamic
def create_dynamic(spec, *more):
    mark(spec.origin, sys.getdlopenflags())
    return create(spec, *more)
execute = _imp.exec_dynamic
def exec_dynamic(module):
    status = execute(module)
    if module.__name__ == "_ctypes":
        watch(module)
    return status
def watch(ctypes):
    real = ctypes.dlopen
    def dlopen(name, flags=0):
        mark(name, flags)
        return real(name, flags)
    ctypes.dlopen = dlopen
_imp.create_dynamic, _imp.exec_dynamic = create_dynamic, exec_dynamic
if "_ctypes" in sys.builtin_module_names:
    watch(__import__("_ctypes"))
exec("import " + sys.argv[1])
posix.write(1, open("/proc/self/maps", "rb").read())
"""


@dataclass
class Loaded:
    files: set[str] = field(default_factory=set)
    made_global: set[str] = field(default_factory=set)
    by_native_code: set[str] = field(default_factory=set)


def observe(executable, module):
    """Really import `module`."""
    ask_opcode = [executable, "-Bc", "import opcode; print(opcode.opmap['IMPORT_NAME'])"]
    opcode = subprocess.check_output(ask_opcode, text=True, env={})
    command = [executable, "-B", "-c", PROBE, module, opcode]
    run = subprocess.run(
        command, env={"LD_DEBUG": "files,libs"}, cwd="/", capture_output=True, text=True, check=True
    )
    mapped = set(re.findall(r" (/.*)$", run.stdout, re.M))
    loaded, asked, tried, is_native = Loaded(), None, None, False
    for line in run.stderr.splitlines():
        if match := re.match(r"ASKED (\d) (.*)", line):
            asked = match[2]
            if match[1] == "1":
                loaded.made_global.add(os.path.basename(asked))
        elif match := re.search(r"file=(.*) \[0\];  dynamically loaded by", line):
            is_native = match[1] != asked
        elif match := re.search(r"trying file=(.*)", line):
            tried = match[1]
        elif match := re.search(r"file=(.*) \[0\];  generating link map", line):
            path = os.path.realpath(match[1] if "/" in match[1] else tried)
            if path in mapped:
                loaded.files.add(path)
                if is_native:
                    loaded.by_native_code.add(path)
    return loaded


def start(prefix, files, cache):
    """The model of the environment's Python, and a session just after start-up."""
    target = files.binary(find_executable(prefix, files.filesystem)).target
    python = find_python(prefix, files.filesystem, {}, target, files.binary)
    runtime = PythonRuntime(python, {}, files.filesystem, cache)
    process, _ = loader_for(Machine(files=files, target=target)).start(python.executable)
    return runtime, runtime.start(process)[0]


def predict(session, module):
    session = session.fork()
    result = session.import_module(module)
    images = [image for image in session.process.links if image is not session.process.program]
    return Loaded(
        {image.file.path for image in images if not os.path.basename(image.path).startswith("ld-")},
        {os.path.basename(load.name) for load in result.loads if Mode.GLOBAL in load.mode},
    )


def compare(runtime, session, module):
    """Print how the prediction fares, and say whether it is good enough."""
    python = runtime.python
    real, predicted = observe(python.executable, module), predict(session, module)
    standard = [os.path.realpath(f) for f in python.library_folders if f.endswith("lib-dynload")]
    wanted = {p for p in real.files if not any(is_under(p, folder) for folder in standard)}
    wanted -= real.by_native_code
    precision = len(predicted.files & real.files) / len(predicted.files)
    recall = len(predicted.files & wanted) / len(wanted)
    unseen_global = real.made_global - predicted.made_global
    print(
        f"{python.prefix} {module}: precision {precision:.1%} of {len(predicted.files)},"
        f" recall {recall:.1%} of {len(wanted)},"
        f" RTLD_GLOBAL {len(real.made_global - unseen_global)} of {len(real.made_global)}"
    )
    for title, paths in {
        "predicted but not loaded": predicted.files - real.files,
        "loaded but not predicted": wanted - predicted.files,
        "RTLD_GLOBAL not predicted": unseen_global,
        "left to native code": real.by_native_code - predicted.files,
    }.items():
        if paths:
            print(f"  {title} ({len(paths)}):", *sorted(map(os.path.basename, paths)))
    return precision >= MIN_PRECISION and recall >= MIN_RECALL and not unseen_global


def main(arguments):
    if not arguments:
        return __doc__
    passed = True
    for argument in arguments:
        prefix, _, modules = argument.rpartition(":")
        files = Files(FileSystem(), Store(Cache(None), jobs=0))
        runtime, session = start(os.path.abspath(prefix), files, Cache(None))
        for module in modules.split(","):
            passed &= compare(runtime, session, module)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
