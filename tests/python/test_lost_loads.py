"""Code that the model cannot follow exactly gets neither a false all-clear nor a false error."""

import subprocess
import sys
import textwrap

import pytest

HEADER = """
import collections, contextlib, ctypes, os, time
HERE = os.path.dirname(__file__)
def load(*_): return ctypes.CDLL(HERE + "/libbroken.so")
def tried():
    with contextlib.suppress(OSError): return load()
"""
FAILS_OUT_OF_SIGHT = {
    "dict subclass": "class R(dict): pass\nr = R(); r['a'] = load; r['a']()",
    "defaultdict": "d = collections.defaultdict(list); d[0].append(load); d[0][0]()",
    "namedtuple": "collections.namedtuple('B', 'f')(f=load).f()",
    "attribute of an unknown": "import threading\ns = threading.local(); s.f = load; s.f()",
    "inside a container": "import itertools\nfor f in itertools.islice([load], 1): f()",
    "method that Python calls": "class D(dict):\n def __missing__(s, k): load()\nD()[0]",
    "operator": "class A:\n def __neg__(s): load()\n-A()",
    "reflected comparison": "class A:\n def __lt__(s, o): load()\n0 > A()",
    "format": "class A:\n def __format__(s, _): load()\nf'{A()}'",
    "late turn": "n = 0\nwhile True:\n n += 1\n if not time.time(): break\n if n > 9: load()",
    "inherited method": "class D(collections.UserDict):\n def update(s, *a): load()\nD().copy()",
    "enum": "import enum\nclass B(enum.Enum):\n A = 1\n def f(s): load()\nfor b in B: b.f()",
    "subclasses": "class A: pass\nclass B(A):\n def __init__(s): load()\nA.__subclasses__()[0]()",
    "computed name": "import pkg\ngetattr(pkg, 'load' * bool(time.time()))()",
    "unknown handler": "try: load()\nexcept (time.time() and KeyError): pass",
    "misuse in doubt": "lib = tried()\nif time.time(): lib.f",
}
FAILS_AFTER_A_CAUGHT_LOAD = {
    "attribute of None": "tried().f.restype = None",
    "call of None": "tried()()",
    "unbound name": "try: from .libbroken import Base\nexcept ImportError: pass\nclass A(Base): 0",
    "exit": "tried() or os._exit(1)",
    "import made in doubt before": "if not time.time(): libbroken = 0\nfrom . import libbroken",
}
WORKS = {
    "alias of OSError": "import socket\ntry: load()\nexcept socket.error: pass",
    "unknown exit": "class Q:\n __enter__ = __exit__ = lambda *_: time.time()\nwith Q(): load()",
    "one of two managers": "with contextlib.suppress(OSError) if time.time() else 0: load()",
    "name put in builtins": "import gettext\ntried(); gettext.install('x'); _('text')",
    "chdir": "os.chdir(HERE); ctypes.CDLL('./libsound.so')",
    "made first": "os.link(HERE + '/libsound.so', HERE + '/n'); ctypes.CDLL(HERE + '/n')",
    "dlopen of libc": "ctypes.CDLL(None).dlopen(HERE.encode() + b'/libbroken.so', 2)",
}


def run_both(site, code):
    """The model's result, and whether the real import works."""
    files = {"pkg/libbroken.so": "broken", "pkg/libsound.so": "sound"}
    result = site.write(files | {"pkg/__init__.py": HEADER + textwrap.dedent(code)}).run()
    command = [sys.executable, "-BSc", "import pkg"]
    return result, not subprocess.run(command, cwd=site.folder, capture_output=True).returncode


@pytest.mark.parametrize("name", FAILS_OUT_OF_SIGHT)
def test_a_load_that_is_lost_from_sight_is_unchecked(site, name):
    result, works = run_both(site, FAILS_OUT_OF_SIGHT[name])
    assert not works
    assert result.unchecked


@pytest.mark.parametrize("name", FAILS_AFTER_A_CAUGHT_LOAD)
def test_a_caught_load_is_the_cause_when_its_result_is_used(site, name):
    result, works = run_both(site, FAILS_AFTER_A_CAUGHT_LOAD[name])
    assert not works
    assert "undefined symbol: gone" in result.error


@pytest.mark.parametrize("name", WORKS)
def test_a_package_that_works_gets_no_error(site, name):
    result, works = run_both(site, WORKS[name])
    assert works
    assert result.any_error is None


def test_a_load_that_is_raised_again_in_doubt_only_may_fail(site):
    result, works = run_both(site, "try: load()\nexcept OSError:\n if not time.time(): raise")
    [load] = result.loads
    assert works
    assert (load.certain, load.swallowed) == (False, False)
    assert "not time.time()" in repr(load.condition)


def test_a_function_that_loads_nothing_is_handed_over_in_silence(site):
    result, works = run_both(site, "collections.defaultdict(list)[0].append(lambda: len(HERE))")
    assert works
    assert not result.unchecked


def test_an_exception_under_an_undecided_test_is_no_all_clear(site):
    def reasons(module):
        return [each.reason for each in site.run(module).unchecked]

    site.write(
        {
            "raises.py": "import re\nif re.match('a', 'b'):\n    raise RuntimeError('too old')",
            "misses.py": "import re\nif re.match('a', 'b'):\n    import absent",
            "catches.py": "try:\n    import raises\nexcept RuntimeError:\n    pass",
            "asserts.py": "import re\nassert re.match('a', 'a')",
        }
    )
    assert reasons("raises") == ["line 3: this raises RuntimeError, but may never be reached"]
    assert reasons("misses") == [
        "line 3: this raises ModuleNotFoundError for absent, but may never be reached"
    ]
    assert reasons("catches") == reasons("asserts") == []


def test_a_name_that_is_declared_global_is_read_from_the_module(site):
    code = "x = 1\ndef outer():\n x = 0\n def inner():\n  global x\n  if x: load()\n inner()"
    result, works = run_both(site, code + "\nouter()")
    assert not works
    assert "undefined symbol: gone" in result.error


def test_a_function_that_is_made_into_a_decorator_does_not_surely_run(site):
    code = """
        make = eval("lambda caller: lambda f: f" * bool(time.time()))
        @make
        def held(f): import absent
        @held
        def plot(): pass
    """
    result, works = run_both(site, code)
    assert works
    assert result.any_error is None
