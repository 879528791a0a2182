"""A site folder filled by a test, with the model of a Python that imports from it."""

import os
import shutil
import sys
import textwrap

from symgraph.binary.cache import Cache
from symgraph.environment.python import Python
from symgraph.loader.process import Machine, Mode
from symgraph.loader.select import loader_for
from symgraph.python.runtime import PythonRuntime
from tests import toolchain

SUFFIX = ".cpython-311-x86_64-linux-gnu.so"


class Site:
    def __init__(self, folder, libraries):
        self.folder = folder
        self._libraries = libraries

    def write(self, files):
        """A text is source code. For a name that ends in `.so` it names a compiled library."""
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name.endswith((".so", ".pyd", ".dll")):
                shutil.copy(self._libraries[text], path)
            else:
                path.write_text(textwrap.dedent(text))
        return self

    def runtime(self, variables=None, cache=None, extra_folders=(), **changes):
        self.files = toolchain.files()
        fields = {
            "executable": None,
            "version": sys.version_info[:2],
            "platform": "linux",
            "machine": "x86_64",
            "prefix": str(self.folder),
            "base_prefix": str(self.folder),
            "library_folders": (),
            "site_folders": (str(self.folder),),
            "extension_suffixes": (SUFFIX, ".abi3.so", ".so"),
        }
        python = Python(**fields | changes)
        return PythonRuntime(
            python, variables or {}, self.files.filesystem, cache or Cache(None), extra_folders
        )

    def process(self):
        target = self.files.binary(str(self._libraries["sound"])).target
        return loader_for(Machine(files=self.files, target=target)).start(None)[0]

    def session(self, **options):
        return self.runtime(**options).start(self.process())[0]

    def run(self, module="pkg", **options):
        return self.session(**options).import_module(module)


def loaded(result):
    """Each load as its file's stem, marked `+` if global, `!` if failed and `?` if uncertain."""
    return [
        os.path.basename(load.name).partition(".")[0]
        + "+" * (Mode.GLOBAL in load.mode)
        + "!" * bool(load.outcome.failures)
        + "?" * (not load.certain)
        for load in result.loads
    ]
