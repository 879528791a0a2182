"""Reads the native stack of a crash from a log."""

import re
from itertools import takewhile

from symgraph.model.stack import NativeFrame

_MOST_FRAMES = 64
_LONGEST_LINE = 2000
_HEX = r"0x[0-9a-f]{1,16}"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        # gdb: #1  0x00007f in inflateReset2 (strm=0x1) from /lib/libz.so.1
        rf"#\d+ +(?:{_HEX} in )?(?P<function>\S.*?) \(.*?\)(?: from (?P<path>\S+)| at \S+)?$",
        # c10: frame #0: c10::Error::Error() + 0x42 (0x7f in /lib/libc10.so)
        rf"frame #\d+: (?P<function>.+?) \+ (?P<offset>{_HEX}) \({_HEX} in (?P<path>.+)\)$",
        # glog and abseil: @     0x7f12  48  inflateReset2
        rf"(?:PC: )?@ +{_HEX} +(?:(?:\d+|\(unknown\)) +)?(?P<function>\S.*)$",
        # glibc's backtrace, also as MPI prints it: /lib/libz.so.1(inflate+0x12)[0x7f]
        r"(?:\[[^\]]*+\] *+)*+(?P<path>/[^\s(]+)"
        rf"\((?P<function>\w*)\+(?P<offset>{_HEX})\) ?\[{_HEX}\]",
        # Python 3.14: Binary file "/lib/libz.so.1", at inflate+0x12 [0x7f]
        rf'Binary file "(?P<path>[^"]+)", at (?P<function>\w*)\+(?P<offset>{_HEX}) \[',
    )
]
_NUMBERED = re.compile(r"\d{1,3} +(?P<function>[A-Za-z_].*)$")
_NUMBERED_STACK = "C++ Traceback (most recent call last):"
_UNKNOWN = ("", "??", "(unknown)", "<unknown function>")
_HANDLER = re.compile(r"#\d+ +<signal handler called>")
_THREAD = re.compile(r"#0 |frame #0:")


def native_stack(log: str) -> tuple[NativeFrame, ...]:
    """The first stack in a cleaned log, the innermost frame first."""
    lines = [line for line in log.split("\n") if len(line) <= _LONGEST_LINE]
    if _NUMBERED_STACK in lines:  # as Paddle prints it, the outermost first
        block = map(_NUMBERED.match, lines[lines.index(_NUMBERED_STACK) + 2 :])
        if frames := [NativeFrame(function=e["function"]) for e in takewhile(bool, block) if e]:
            return tuple(frames[::-1][:_MOST_FRAMES])
    return tuple(_first_stack(lines)[:_MOST_FRAMES])


def _first_stack(lines: list[str]) -> list[NativeFrame]:
    frames: list[NativeFrame] = []
    for line in lines:
        if _HANDLER.match(line):
            frames.clear()
        elif "0x" in line or line.startswith("#"):
            found = next(filter(None, (form.match(line) for form in _FORMS)), None)
            if found and _THREAD.match(line) and frames[1:]:
                break  # another thread's. gdb prints the first frame twice
            frames += [_frame(found.groupdict())] if found else []
    return frames


def _frame(parts: dict[str, str | None]) -> NativeFrame:
    function, offset = parts["function"], parts.get("offset")
    if function not in _UNKNOWN:
        return NativeFrame(parts.get("path"), function)
    # With no function, the offset counts from the start of the file.
    return NativeFrame(parts.get("path"), offset=int(offset, 16) - 1 if offset else None)
