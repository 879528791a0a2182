"""A virtual environment, and releases for it on the index that `served.py` serves."""

import hashlib
import io
import json
import random
import subprocess
import venv
import zipfile
from pathlib import Path

import jsonschema
from click.testing import CliRunner

import symgraph
from symgraph.cli import main
from tests.served import wheel

SCHEMA = json.loads((Path(symgraph.__file__).parent / "report/schema.json").read_text())
PADDING = random.Random(0).randbytes(300_000)


def run(*arguments):
    """With the shell's variables, which lead the installers to the server."""
    verb, *rest = map(str, arguments)
    return CliRunner().invoke(main, [verb, "--jobs=0", *rest], catch_exceptions=False)


def report(verb, *arguments):
    return json.loads(run(verb, "--format=json", *arguments).stdout)


def contents(top):
    """Everything under it: each path's mode, and its bytes or where it links to."""

    def content(path):
        if path.is_symlink():
            return path.readlink()
        return path.is_file() and hashlib.sha256(path.read_bytes()).digest()

    return {path: (path.lstat().st_mode, content(path)) for path in top.rglob("*")}


class Scene:
    """A virtual environment without pip, and what the index has for it."""

    def __init__(self, root, server, built):
        self.root, self.server, self.built = root, server, built
        venv.create(root, symlinks=True)
        self.site = next(root.glob("lib/python*/site-packages"))

    def core(self, version, symbol, requires=(), **options):
        files = {"core/__init__.py": "", "core/libcore.so": self.built[symbol]["core"]}
        return self.publish("core", version, files | {"core/data": PADDING}, requires, **options)

    def user(self, version, symbol, requires=("core",), **options):
        files = {"user/__init__.py": "from . import _e", "user/_e.so": self.built[symbol]["user"]}
        return self.publish("user", version, files, requires, **options)

    def publish(self, name, version, files, requires=(), tags="py3-none-any", **fields):
        filename, content = wheel(name, version, files, requires, tags)
        self.server.add_wheel(filename, content, **fields)
        return content

    def install(self, *wheels, site=None):
        for content in wheels:
            zipfile.ZipFile(io.BytesIO(content)).extractall(site or self.site)

    def skewed(self):
        """user 1.0 needs what core lost in 3.0."""
        for version in ("1.0", "2.0"):
            self.core(version, "stale")
        self.install(self.core("3.0", "fresh"), self.user("1.0", "stale"))
        return self

    def plan(self, *options):
        found = report("fix", self.root, *options)
        jsonschema.validate(found, SCHEMA)
        return found["plan"]

    def changes(self, *options):
        return [(a["kind"], a["package"], a["version"]) for a in self.plan(*options)["actions"]]

    def imports(self, module="user"):
        command = [self.root / "bin/python", "-B", "-c", f"import {module}"]
        return subprocess.run(command, capture_output=True).returncode == 0

    def contents(self):
        return contents(self.root)
