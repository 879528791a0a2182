"""The expected loads are those of a real Python 3.15: see `checks.python315`."""

import pytest

from tests.python.sites import loaded

# The source of pkg/__init__.py, and the extension modules that importing it loads.
CASES = {
    "lazy import pkg.a": "",
    "lazy from . import a, b\nb": "b",
    "lazy import pkg.a as x\nx.__name__": "a",
    "lazy import pkg.a\nlazy import pkg.b\npkg.a, pkg.b": "ab",
    "if True: lazy from pkg.inner import a\ndef f(): return a\nf()": "b",
    "lazy from .inner import a\na": "b",
    "from . import later": "",
    "from .later import a": "a",
    "from . import later\nlater.b": "b",
    "lazy from . import a\na = 1\na": "",
    "__lazy_modules__ = ['pkg.a']\nimport pkg.a as a\nimport pkg.b as b": "b",
    "__lazy_modules__ = ['pkg.a']\ntry:\n    import pkg.a as a\nexcept OSError: pass": "a",
    "lazy = 'pkg.a; lazy import'\nif lazy.endswith('lazy import'): import pkg.a": "a",
}
OTHERS = {"pkg/inner.py": "from . import b as a", "pkg/later.py": "lazy from . import a, b"}


def run(site, source, version):
    files = {"pkg/__init__.py": source, "pkg/a.so": "sound", "pkg/b.so": "sound", **OTHERS}
    return site.write(files).run(version=version)


@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_a_lazy_import_happens_when_its_name_is_used(site, source, expected):
    result = run(site, source, (3, 15))
    assert (sorted(loaded(result)), result.any_error, result.unchecked) == ([*expected], None, ())


def test_an_older_python_refuses_the_word_and_ignores_the_list(site):
    assert run(site, "lazy import pkg.a", (3, 14)).any_error == "SyntaxError: invalid syntax"
    assert loaded(run(site, "__lazy_modules__ = ['pkg.a']\nimport pkg.a", (3, 14))) == ["a"]
