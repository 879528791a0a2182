"""The RTLD_ constants of each system."""

from symgraph.environment.python import Python
from symgraph.loader.process import Mode

_FLAGS = {
    "linux": {"LAZY": 1, "NOW": 2, "NOLOAD": 4, "DEEPBIND": 8, "GLOBAL": 0x100, "NODELETE": 0x1000},
    "darwin": {"LAZY": 1, "NOW": 2, "LOCAL": 4, "GLOBAL": 8, "NOLOAD": 0x10, "NODELETE": 0x80},
}
NAMES = ("LAZY", "NOW", "NOLOAD", "DEEPBIND", "GLOBAL", "LOCAL", "NODELETE")


def flags_of(python: Python) -> dict[str, int]:
    return {"LOCAL": 0} | _FLAGS[python.platform] if python.platform in _FLAGS else {}


def mode_of(flags: int, python: Python) -> Mode:
    mode = Mode.NOW
    for name, bit in flags_of(python).items():
        if flags & bit and name in Mode.__members__:
            mode |= Mode[name]
    return mode


def number_of(mode: Mode, python: Python) -> int:
    bits = flags_of(python)
    return sum(bits.get(flag.name or "", 0) for flag in mode) | (0 if Mode.LAZY in mode else 2)
