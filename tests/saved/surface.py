"""Uses what the manual of release 581c880 showed, and lists what it sees, one fact on a line.

`surface.txt` is this list as that release gave it. It and the reports beside it were written by
`save`, with that release as `symgraph`. Only if the calls here change, run `save` that way again.
"""

import contextlib
import dataclasses
import inspect
import json
import shlex
from pathlib import Path

import click
import networkx
from click.testing import CliRunner

import symgraph
from symgraph.cli import main
from tests.archives import Project
from tests.environments import Prefix
from tests.toolchain import library

COMMANDS = ("scan", "load", "tree", "why", "explain", "graph", "audit", "diff", "rules")
SITE = "lib/python3.12/site-packages"
QUIET = "--clean-env -j0"
LONG = (
    "--setenv LD_LIBRARY_PATH=/nowhere --sysroot / --glibc 2.34 --jobs 0 --ignore stale-rpath:*.so "
    "--baseline empty.json --fail-on never --verbose --format text --output out.txt"
)
WHEEL = "fast-1.0-cp312-abi3-manylinux2014_x86_64.whl"

# For each name, the command lines whose JSON is listed together.
REPORTS = {
    "scan": ["scan new -e LD_LIBRARY_PATH=/nowhere", "scan old"],
    "load": [
        "load demo lonely -p new",
        "load demo global:lazy:deepbind:libm.so.6 -p old --bindings",
    ],
    "tree": [f"tree new/{SITE}/lonely.abi3.so", f"tree old/{SITE}/demo/_ext.abi3.so"],
    "why": [f"why {name} -p old" for name in ("fresh", "libcore.so", "CORE_1")],
    "explain": [
        "explain error.log",
        "explain ldd.log -p old",
        "explain other.log -p old",
        "explain crash.log -p new",
    ],
    "diff": ["diff old new", "diff new old"],
    "audit": [f"audit {WHEEL}", f"audit {WHEEL} broken.whl", "audit --package demo -p old"],
}
GRAPHS = [
    "graph new",
    "graph old --by package",
    "graph old --by file --symbols fresh",
    "graph old --focus libcore.so --depth 1",
    "graph -p new --load demo",
]
OTHERS = [
    "scan absent",
    "scan new --no-such-option",
    "scan new -v --no-cache --fail-on error -o out.json",
    "scan old --prefix old --exe old/bin/python3",
    f"audit {WHEEL} --with core-1-py3-none-any.whl",
    *(f"graph old --format {each} -o out" for each in ("html", "svg", "dot")),
]
BASELINES = {
    "rated.json": "scan new",
    "load.json": REPORTS["load"][0],
    "audit.json": f"audit {WHEEL}",
}
# Programs compare these with constants, and baselines store the ids.
KEYWORDS = ("schema", "id", "rule", "kind", "conclusion", "status", "ruleId")


def build(home):
    """`old` works. In `new`, demo lacks a symbol, and lonely and all of gui lack a library."""
    for name, version, function in (("old", "1", "fresh"), ("new", "2", "other")):
        env = Prefix(home / name)
        source = f"int {function}(void) {{ return 0; }}"
        core = library(env.lib / version / "libcore.so", source, versions="CORE_1 { global: *; };")
        env.conda("core", version, core)
        use = "int fresh(), PyModule_Create2(); int use() { return fresh() + PyModule_Create2(); }"
        module = env.extension(
            "demo._ext", use, needs=[core], runpath=f"$ORIGIN/../../../{version}"
        )
        env.pip("demo", "1", module, env.module("demo/__init__.py", "from . import _ext"))
    env.pip("lonely", "1", env.extension("lonely", needs=[library(home / "libgone.so.1")]))
    module = env.extension("gui.Core", needs=[library(home / "libdisplay.so")])
    env.pip("gui", "1", module, env.module("gui/__init__.py"))
    extra = env.extension("plain.extra", needs=[library(home / "liboptional.so")])
    source = env.module("plain/__init__.py", "from . import _core")
    env.pip("plain", "1", env.extension("plain._core"), extra, source)
    env.module("vague.py", "import ctypes, sys\nctypes.CDLL(sys.argv[1])")
    error = env.really_load(env.site / "demo/_ext.abi3.so")[0]
    (home / "error.log").write_text(f"    import demo\nImportError: {error}")
    module = home / "old" / SITE / "demo/_ext.abi3.so"
    (home / "ldd.log").write_text(f"undefined symbol: PyModule_Create2\t({module})")
    frame = '  File "app.py", line 1, in main'
    (home / "other.log").write_text(f"Traceback (most recent call last):\n{frame}\nKeyError: 'a'")
    (home / "crash.log").write_text("Segmentation fault (core dumped)")
    project = Project(home, "fast")
    project.extension("fast", "int getentropy(); int use(void) { return getentropy(); }")
    project.wheel("cp312-abi3-manylinux2014_x86_64")
    Project(home, "core", "1").wheel("py3-none-any")
    (home / "broken.whl").write_text("no zip")
    (home / "empty.json").write_text('{"schema": 1, "findings": []}')


def call(line, quiet=QUIET):
    runner = CliRunner(env={"SYMGRAPH_CACHE_DIR": str(Path("cache").absolute())})
    return runner.invoke(main, shlex.split(f"{line} {quiet}"), catch_exceptions=False)


def shapes(value, path):
    """The type at each place in some JSON or in a result of the API."""
    yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from shapes(each, f"{path}.{key}")
            if key in KEYWORDS and not str(each).startswith("/") and ".driver" not in path:
                yield f"{path}.{key} = {each}"
    elif isinstance(value, list | tuple):
        for each in value:
            yield from shapes(each, f"{path}[]")
    elif dataclasses.is_dataclass(value):
        for name in dir(value):
            if not name.startswith("_") and name != "graph":
                yield from shapes(getattr(value, name), f"{path}.{name}")


def graph_shapes(graph, path):
    yield f"{path}: {type(graph).__name__}"
    yield from (f"{path}.graph has {key}" for key in graph.graph)
    yield from shapes([data for _, data in graph.nodes(data=True)], f"{path}.nodes")
    yield from shapes([data for *_, data in graph.edges(data=True)], f"{path}.edges")


def options():
    for name in COMMANDS:
        for each in main.commands[name].params:
            if isinstance(each, click.Option):
                kind = "flag" if each.is_flag else "values" if each.multiple else "value"
                yield f"{name} {' '.join(each.opts)}: {kind}"
                choices = getattr(each.type, "choices", ())
                yield from (f"{name} {each.opts[0]} = {choice}" for choice in choices)


def command_lines():
    """Each command with every option that the commands share, then those of one command."""
    for line in (*(lines[0] for lines in REPORTS.values()), GRAPHS[0]):
        long = (
            LONG.replace("--verbose --format text", "--format dot")
            if line.startswith("graph")
            else LONG
        )
        yield f"{line} {long}"
    yield from OTHERS


def commands():
    yield from (f"exit {line} = {call(line).exit_code}" for line in command_lines())
    for name, lines in REPORTS.items():
        for line in lines:
            result = call(f"{line} --format json")
            yield f"exit {line} = {result.exit_code}"
            yield from shapes(json.loads(result.stdout), f"json {name}")
    yield from shapes(json.loads(call("scan new --format sarif").stdout), "sarif")
    for line in ("--version", "--help", "scan -h", "rules", "rules static-tls", "rules absent"):
        yield f"exit {line} = {call(line, '').exit_code}"
    yield from shapes(json.loads(call("rules --format json", "").stdout), "json rules")
    for line in GRAPHS:
        yield f"exit {line} = {call(f'{line} -o out.graphml').exit_code}"
        yield from graph_shapes(networkx.read_graphml("out.graphml"), "graphml")
        yield from shapes(json.loads(call(f"{line} --format json").stdout), "json graph")


def settings():
    for line in (
        'fail-on = "never"',
        'ignore = ["missing-library", "undefined-symbol:demo/*"]',
        'baseline = "absent.json"',
    ):
        Path("pyproject.toml").write_text(f"[tool.symgraph]\n{line}")
        yield f"exit with {line} = {call('scan new').exit_code}"
    Path("pyproject.toml").unlink()


def signature(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        if not each.name.startswith("_"):
            yield f"api {name}({each.name}): {each.kind.description}{where}{default}"


def api():
    for name in symgraph.__all__:
        value = getattr(symgraph, name)
        if inspect.isfunction(value):
            yield from signature(name, value)
    yield from (f"api Severity.{each.name} = {each}" for each in symgraph.Severity)
    variables = {"LD_LIBRARY_PATH": "/nowhere"}
    given = {"variables": variables, "sysroot": "/", "glibc": "2.34", "cache": False, "jobs": 0}
    scan = symgraph.scan(Path("new"), prefix="new", exe="new/bin/python3", **given)
    yield from shapes(scan, "api scan")
    yield from graph_shapes(scan.graph, "api graph")
    for prefix in ("old", "new"):
        yield from shapes(symgraph.load("demo", prefix=prefix, bindings=True, **given), "api load")
    try:
        symgraph.scan("absent")
    except symgraph.SymgraphError:
        yield "api scan('absent') raises SymgraphError"


def observe(home):
    with contextlib.chdir(home):
        return {*options(), *commands(), *settings(), *api()}


def save(home):
    build(home)
    here = Path(__file__).parent
    (here / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(observe(home))))
    with contextlib.chdir(home):
        for name, line in BASELINES.items():
            report = json.loads(call(f"{line} --format json").stdout.replace(str(home), "PREFIX"))
            (here / name).write_text(json.dumps(report) + "\n")
