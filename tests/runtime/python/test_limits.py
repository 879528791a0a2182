"""No source may crash the model or keep it busy."""

import ast
import os
import random
import sysconfig
from pathlib import Path

import pytest

from symgraph.runtime.python.reading import sources
from symgraph.runtime.python.reading.text import statement_starts
from tests.runtime.python.sites import loaded

AWKWARD = {
    "endless loop": "while True:\n    ctypes.CDLL",
    "endless recursion": "def f():\n    f(), f(), ctypes.CDLL\nf()",
    "doubling text": "s = 'x'\nfor _ in range(99):\n    s += s; ctypes.CDLL",
    "doubling list": "s = [1]\nfor _ in range(99):\n    s += s; s = [s, s]; str(s), ctypes.CDLL",
    "huge numbers": "ctypes.CDLL, 9 ** 9 ** 9, 'x' * 10 ** 12, 1 << 10 ** 12, range(10 ** 30)",
    "wide formats": "ctypes.CDLL, '%999999999999d' % 1, '{:{}}'.format(1, 10 ** 12)",
    "deep brackets": "ctypes.CDLL, " + "[" * 5000 + "]" * 5000,
    "long sum": "ctypes.CDLL, " + "+".join(["1"] * 20000),
    "list in itself": "s = []\ns.append(s)\nctypes.CDLL, s == s, s in s, sorted(s), s.remove(s[0])",
    "nul": "ctypes.CDLL('/a\\0b') if os.path.exists('/a\\0b') else os.listdir('/\\0')",
    "odd arguments": "ctypes.CDLL, __import__(''), __import__('..'), os.path.join(), ''.join(1)",
    "above the top": "try:\n    from .... import x\nexcept ImportError:\n    ctypes.CDLL",
    "syntax of the future": "if ctypes.CDLL ?? None:\n    pass",
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_code_does_not_stop_the_import(site, name):
    site.write({"pkg.py": f"import ctypes, os\n{AWKWARD[name]}\nimport ext", "ext.so": "sound"})
    assert loaded(site.run())[-1] == "ext"


def test_newer_syntax_is_unchecked_only_where_it_matters(site):
    code = "def f(x) -> ??:\n    pass\nif x ?? y:\n    import other\nimport ext"
    result = site.write({"pkg.py": code, "ext.so": "sound", "other.py": ""}).run()
    assert loaded(result) == ["ext"]
    assert [entry.reason[:7] for entry in result.unchecked] == ["line 3:"]


@pytest.mark.parametrize(("depth", "expected"), [(200, ["ext"]), (2000, [])])
def test_a_chain_of_imports_is_followed_to_a_limit(site, depth, expected):
    link = "try:\n    if True:\n        import m{}\nexcept KeyError:\n    pass"
    site.write({f"m{i}.py": link.format(i + 1) for i in range(depth)})
    result = site.write({f"m{depth}.py": "import ext", "ext.so": "sound"}).run("m0")
    assert (loaded(result), bool(result.unchecked)) == (expected, not expected)


def test_a_source_past_the_size_limit_is_unchecked(site):
    os.truncate(site.write({"pkg.py": ""}).folder / "pkg.py", sources.MAX_SOURCE_BYTES + 1)
    assert "larger than" in site.run().unchecked[0].reason


def test_other_encodings_and_line_ends_are_read(site):
    (site.folder / "pkg.py").write_bytes(b"# caf\xe9\r\nif '\xe9':\r\n    import ext\r\n")
    assert loaded(site.write({"ext.so": "sound"}).run()) == ["ext"]


def test_the_text_pass_finds_every_statement_that_the_parser_does():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for path in random.Random(0).sample(paths, 30):
        text = path.read_text("utf-8")
        found = {text.count("\n", 0, start) + 1 for start in statement_starts(text)}
        assert {node.lineno for node in ast.parse(text).body} <= found, path


def test_a_helper_that_keeps_importing_new_modules_is_followed_to_the_end(site):
    names = [f"m{number}" for number in range(40)]
    calls = "".join(f"use({name!r})\n" for name in [*names, "ext"])
    site.write({f"{name}.py": "" for name in names})
    site.write({"pkg.py": f"def use(name):\n    __import__(name)\n{calls}", "ext.so": "sound"})
    assert loaded(site.run()) == ["ext"]
