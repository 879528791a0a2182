"""Check that the dependencies of every binary in ENV resolve to the files that ld.so picks.

    python -m checks.resolution ENV

The real loader is asked in its tracing mode, as by ldd, so use it on an environment that you trust.
"""

import os
import re
import sys

from checks.harness import argument_parser, elf_files, try_run
from symgraph.binary.cache import Cache
from symgraph.binary.record import Format
from symgraph.binary.store import Store
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem
from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.process import Machine
from symgraph.loader.select import loader_for

TRACED = re.compile(r"\t(?:(.+) => )?(?:not found|(/.*) \(0x\w+\))$", re.MULTILINE)


def ask_loader(interpreter, path):
    """The real paths that it loads, in order, and the names that it does not find."""
    variables = {"LD_TRACE_LOADED_OBJECTS": "1"}
    done = try_run(interpreter, path, env=variables)
    lines = TRACED.findall(done.stdout)
    found = [os.path.realpath(target) for _, target in lines if target]
    return found, {name for name, target in lines if not target}


def ask_model(loader, path):
    _, outcome = loader.start(path)
    found = [os.path.realpath(image.path) for image in outcome.links if image is not outcome.root]
    return found, {f.name for f in outcome.failures if isinstance(f, LibraryNotFound)}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("env")
    files = Files(FileSystem(), Store(Cache(None), jobs=0))
    target = files.binary(sys.executable).target
    assert target.format is Format.ELF
    loader = loader_for(Machine(files=files, target=target))
    interpreter = loader.describe()["interpreter"]
    binaries = dependencies = disagreeing = 0
    for path in elf_files(os.path.realpath(parser.parse_args().env)):
        binary = files.binary(path)
        if not binary or binary.target != target or not binary.dependencies:
            continue
        real, model = ask_loader(interpreter, path), ask_model(loader, path)
        binaries += 1
        dependencies += sum(map(len, real))
        if real[1]:  # With a file missing, the trace puts ld.so itself out of order.
            real, model = ((sorted(found), missing) for found, missing in (real, model))
        if real != model:
            disagreeing += 1
            print(f"{path}\n  real  {real}\n  model {model}")
    print(f"{disagreeing} of {binaries:,} binaries disagree ({dependencies:,} dependencies)")
    return 1 if disagreeing or not binaries else 0


if __name__ == "__main__":
    sys.exit(main())
