"""Each way of loading a library is run by the real Python and by the model, which must agree."""

import json
import subprocess
import sys
import textwrap

import pytest

from symgraph.loader.process import Mode

PROBE = """
import ctypes, json, sys
calls, real = [], ctypes._dlopen
def dlopen(name, mode):
    calls.append([name, bool(mode & ctypes.RTLD_GLOBAL), False])
    handle = real(name, mode)
    calls[-1][2] = True
    return handle
ctypes._dlopen = dlopen
sys.path.append(sys.argv[1])
try:
    import pkg
    failed = False
except Exception:
    failed = True
print(json.dumps([calls, failed]))
"""
HEADER = """
import ctypes, glob, importlib, os, platform, sys
from pathlib import Path
HERE = os.path.dirname(os.path.abspath(__file__))
def lib(name): return os.path.join(HERE, "lib", f"lib{name}.so")
"""
FILES = {
    "pkg/lib/liba.so": "sound",
    "pkg/lib/libb.so": "sound",
    "pkg/lib/libneedy.so": "needy",
    "pkg/lib/libbroken.so": "broken",
    "vendor/base/libbase.so": "base",
    "pkg/loads_a.py": "import ctypes, pkg\nctypes.CDLL(pkg.lib('a'))",
    "pkg/lazy/__init__.py": """
        __all__ = ["inner"]
        def __getattr__(name):
            import importlib
            return importlib.import_module("." + name, __name__)
    """,
    "pkg/lazy/inner.py": "import pkg.loads_a\nNAME = 'b'",
    "some_pkg-1.dist-info/RECORD": "helper.py,,\npkg/lib/libb.so,,\n",
    "relay.py": "import helper\ndef set_up(path):\n    helper.ops.fetch(path)",
    "helper.py": """
        import ctypes
        class Ops:
            def __init__(self):
                self.seen = set()
            def fetch(self, path):
                self._open(path)
                self.seen.add(path)
            def _open(self, path):
                ctypes.CDLL(path)
        ops = Ops()
        class Proxy:
            def __init__(self):
                self.path = self.handle = None
            def __getattr__(self, name):
                if not self.handle:
                    self.handle = ctypes.CDLL(self.path)
                return self.handle
        proxy = Proxy()
    """,
}
IDIOMS = {
    "global mode": "ctypes.CDLL(lib('a'), mode=ctypes.RTLD_GLOBAL)",
    "lazy mode forgives a missing function": "ctypes.CDLL(lib('broken'), os.RTLD_LAZY)",
    "failure ends the import": "ctypes.CDLL(lib('broken'))\nctypes.CDLL(lib('a'))",
    "cdll": "ctypes.cdll.LoadLibrary(lib('a'))\nctypes.cdll[lib('b')]",
    "renamed": "from ctypes import CDLL as Open\nOpen(lib('a'))",
    "passed as a value": "handles = list(map(ctypes.CDLL, [lib('a'), lib('b')]))",
    "star of ctypes": "from ctypes import *\nCDLL(lib('a'), RTLD_GLOBAL)",
    "pathlib": "ctypes.CDLL(str(Path(__file__).resolve().parents[0] / 'lib' / 'liba.so'))",
    "formats": "ctypes.CDLL('%s/lib/lib{}.so'.format('a') % HERE)",
    "list built up": "names = ['a']\nnames.append('b')\nfor n in names: ctypes.CDLL(lib(n))",
    "brackets at the margin": "for n in [\n'a',\n'b',\n]:\n    ctypes.CDLL(lib(n))",
    "rebound": "name = 'a'\nname = 'b'\nctypes.CDLL(lib(name))\nname = 'a'",
    "text that looks like code": '"""\nimport pkg.loads_a\n"""\n# """\nctypes.CDLL(lib("b"))',
    "method in another package": "import helper\nhelper.ops.fetch(lib('a'))",
    "two files away": "from relay import set_up\nset_up(lib('a'))",
    "load on first attribute": """
        import helper
        helper.proxy.path = lib('a')
        helper.proxy.function.restype = None
    """,
    "preload and retry": """
        def load():
            try:
                ctypes.CDLL(lib('needy'))
            except OSError as error:
                if 'libbase' not in error.args[0]:
                    raise
                for folder in sys.path:
                    for path in glob.glob(os.path.join(folder, 'vendor', '*', 'libbase.so*')):
                        ctypes.CDLL(path)
                ctypes.CDLL(lib('needy'))
        load()
    """,
    "first candidate that loads": """
        for name in ('absent', 'broken', 'b', 'a'):
            try:
                ctypes.CDLL(lib(name))
            except OSError:
                continue
            break
        else:
            raise ImportError
    """,
    "raised after all candidates": """
        def load():
            errors = []
            for name in ('broken', 'needy'):
                try:
                    return ctypes.CDLL(lib(name))
                except OSError as error:
                    errors.append(str(error))
            raise RuntimeError(f"cannot load: {errors}")
        LIB = load()
    """,
    "wrong handler": "try:\n    ctypes.CDLL(lib('broken'))\nexcept ImportError:\n    pass",
    "raised anew": "try:\n    ctypes.CDLL(lib('broken'))\nexcept OSError:\n    raise ImportError",
    "suppress": """
        from contextlib import suppress
        with suppress(OSError):
            ctypes.CDLL(lib('broken'))
    """,
    "absent module": "try:\n    import absent\nexcept ImportError:\n    ctypes.CDLL(lib('a'))",
    "absent submodule": """
        try:
            from . import absent
            NAME = 'a'
        except ImportError:
            NAME = 'b'
        ctypes.CDLL(lib(NAME))
    """,
    "undefined name": """
        try:
            IN_SETUP
        except NameError:
            IN_SETUP = False
        if not IN_SETUP:
            ctypes.CDLL(lib('a'))
    """,
    "platform tests": """
        if sys.platform == 'win32' or os.name == 'nt' or sys.version_info < (3, 6):
            ctypes.CDLL(lib('b'))
        elif platform.system() == 'Linux' and not os.environ.get('PKG_UNSET'):
            ctypes.CDLL(lib('a'))
    """,
    "never on import": """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            import pkg.loads_a
        if __name__ == '__main__':
            ctypes.CDLL(lib('a'))
        def unused():
            import pkg.loads_a
        ctypes.CDLL(lib('b'))
    """,
    "a metaclass that checks its namespace": """
        class Strict(type):
            def __new__(cls, name, bases, namespace):
                if '__name__' in namespace:
                    raise RuntimeError
                return super().__new__(cls, name, bases, namespace)
        class a(metaclass=Strict):
            size: int
        ctypes.CDLL(lib(a.__name__))
    """,
    "in a class body": "class Api:\n    handle = ctypes.CDLL(lib('a'))",
    "aliased module": "import os.path as op\nctypes.CDLL(op.join(HERE, 'lib', 'liba.so'))",
    "submodule": "from . import loads_a",
    "import in a function": "def start():\n    from . import loads_a\nstart()",
    "import_module": "importlib.import_module('.loads_a', __name__)",
    "__import__": "__import__('pkg', fromlist=['loads_a'])",
    "star with __all__": "from .lazy import *",
    "lazy submodule": "from . import lazy\nctypes.CDLL(lib(lazy.inner.NAME))",
    "sys.path": "sys.path.insert(0, HERE)\nimport loads_a",
    "file finder": """
        import importlib.machinery as m
        finder = m.FileFinder(HERE + '/lib', (m.ExtensionFileLoader, m.EXTENSION_SUFFIXES))
        ctypes.CDLL(finder.find_spec('liba').origin)
    """,
    "metadata": """
        import importlib.metadata
        for file in importlib.metadata.files('Some.Pkg'):
            if '.so' in file.suffixes:
                ctypes.CDLL(str(file.locate()))
    """,
    "exit stack": """
        import builtins, contextlib, importlib.resources as r
        folder = contextlib.ExitStack().enter_context(r.as_file(r.files('pkg').joinpath('lib')))
        for place in getattr(builtins, 'PKG_FOLDERS', ['.', folder]):
            if os.path.isfile(path := os.path.join(os.path.realpath(place), 'liba.so')):
                ctypes.CDLL(path)
    """,
    "resources": """
        from importlib.resources import as_file, files
        with as_file(files('pkg') / 'lib/liba.so') as path:
            ctypes.CDLL(str(path))
    """,
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_the_model_makes_the_loads_that_python_makes(site, idiom):
    site.write(FILES | {"pkg/__init__.py": HEADER + textwrap.dedent(IDIOMS[idiom])})
    command = [sys.executable, "-BISc", PROBE, str(site.folder)]
    calls, failed = json.loads(subprocess.check_output(command))

    result = site.run()

    assert calls
    loads = [[x.name, Mode.GLOBAL in x.mode, not x.outcome.failures] for x in result.loads]
    assert loads == calls
    assert (result.error is not None) == failed
    assert all(load.certain for load in result.loads)
    assert not result.unchecked
