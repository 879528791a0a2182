"""The command line that really takes some steps, for `verify` and `fix --apply`."""

import os
from collections.abc import Sequence

from symgraph.loader.process import Mode
from symgraph.model.errors import SymgraphError
from symgraph.simulate.steps import Step

Steps = tuple[str, ...]

NOT_FOR_USERS = {"benchmarks", "conftest", "doc", "docs", "examples", "setup", "test", "tests"}
"""Modules that are never imported unasked."""

# It must run on any Python 3. The exit is abrupt, as an import may have started a thread.
_PROGRAM = """
import os, sys
sys.path[:] = filter(None, sys.path)
steps, sys.argv[1:] = sys.argv[1:], []
for step in steps:
    kind, flags, name = step.split(":", 2)
    if kind == "import":
        if int(flags):
            usual = sys.getdlopenflags()
            sys.setdlopenflags(int(flags))
        __import__(name)
        if int(flags):
            sys.setdlopenflags(usual)
    else:
        __import__("ctypes").CDLL(name, int(flags))
os._exit(0)
"""


def command_for(python: str, steps: Sequence[str]) -> list[str]:
    return [python, "-c", _PROGRAM, *map(_argument, map(Step.parse, steps))]


def is_only_loading(steps: Sequence[str]) -> bool:
    """The user's scripts and programs are never run."""
    try:
        parsed = [*map(Step.parse, steps)]
    except SymgraphError:
        return False
    return bool(steps) and all(step.script is None for step in parsed)


def in_words(steps: Sequence[str]) -> str:
    is_library = any("/" in step for step in steps)
    return f"loading {', '.join(steps)}" if is_library else f"`import {', '.join(steps)}`"


def _argument(step: Step) -> str:
    names = {Mode.GLOBAL: "RTLD_GLOBAL", Mode.DEEPBIND: "RTLD_DEEPBIND"}
    flags = sum(getattr(os, name, 0) for mode, name in names.items() if mode in step.mode)
    if step.flags:
        flags |= getattr(os, "RTLD_LAZY" if Mode.LAZY in step.mode else "RTLD_NOW", 0)
    name = os.path.abspath(step.name) if "/" in step.name else step.name
    return f"{'import' if step.is_module else 'open'}:{flags}:{name}"
