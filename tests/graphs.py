"""Small environments that the tests of the graph, its exports and its page share."""

import os
import runpy
from pathlib import Path

from tests.environments import Prefix
from tests.toolchain import library

HOSTILE_NAMES = (
    "<script>document.title='ran'<script>.so",
    "<img src=x onerror=alert(1)>.so",
    "<<B>bold<B>>.so",
    'quote"; x -> y [label="z.so',
    "back\\N\\slash.so.1\\",
    "amp&lt;&#x0;]]>$script${style}.so",
    "bell\a\x1b[31m\nline.so",
    os.fsdecode(b"latin\xe9.so"),
    "libünïcode.so",
)
HOSTILE_SYMBOL = "</script><script>document.title='ran'</script>"


def scenario(name, folder):
    """Build one folder of fixtures/binaries."""
    sources = Path(__file__).parents[1] / "fixtures/binaries" / name
    env = Prefix(folder / "env")
    runpy.run_path(sources / "build.py")["build"](env, lambda file: (sources / file).read_text())
    return env


def layered(folder):
    """viewer needs libdraw, which needs libbase. player needs libbase and a missing libgone."""
    env = Prefix(folder / "env")
    source = "namespace base { int area(int side) { return side; } int unused() { return 0; } }"
    base = library(env.lib / "libbase.so.1", source, language="c++")
    source = 'namespace base { int area(int); } extern "C" int draw() { return base::area(2); }'
    draw = library(env.lib / "libdraw.so.2", source, needs=[base], language="c++")
    source = "int draw(void); int show(void) { return draw(); }"
    viewer = env.extension("viewer", source, needs=[draw], runpath="$ORIGIN/../..")
    player = env.extension("player", needs=[base, library(folder / "libgone.so.3")])
    env.conda("canvas", "2.0", base, draw)
    env.pip("viewer", "1.0", viewer)
    env.pip("player", "0.3", player)
    return env


def hostile(folder):
    """Libraries with awkward names. A symbol and a library named like markup are missing."""
    env = Prefix(folder / "env")
    placeholder = "x" * len(HOSTILE_SYMBOL)
    source = f"extern int {placeholder}; int *pointer = &{placeholder};"
    contents = library(folder / "built.so", source, soname="").read_bytes()
    for name in HOSTILE_NAMES:
        (env.lib / name).write_bytes(
            contents.replace(placeholder.encode(), HOSTILE_SYMBOL.encode())
        )
    env.extension("needy", needs=[library(folder / "gone.so", soname=HOSTILE_SYMBOL)])
    return env
