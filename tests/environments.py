"""Makes tiny environments, and runs symgraph on them.

Their Python is a small C program that exports one function of the C API and opens its arguments
with dlopen. So it serves as the real loader's driver, and is the same on every machine.
"""

import base64
import hashlib
import json
import subprocess
from pathlib import Path

from click.testing import CliRunner

from symgraph.cli import main
from tests.toolchain import library, program

DRIVER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
void *PyModule_Create2(void *definition, int version) { return definition; }
int main(int count, char **steps) {
  for (int i = 1; i < count; i++) {
    int global = !strncmp(steps[i], "global:", 7);
    void *handle = dlopen(steps[i] + 7 * global, RTLD_NOW | (global ? RTLD_GLOBAL : 0));
    const char *(*report)(void) = handle ? dlsym(handle, "report") : 0;
    puts(!handle ? dlerror() : report ? report() : "");
  }
}
"""


class Prefix:
    """A conda prefix with Python 3.12."""

    def __init__(self, root):
        self.root = Path(root)
        self.lib = self.root / "lib"
        self.site = self.lib / "python3.12/site-packages"
        self.python = self.root / "bin/python3.12"
        program(self.python, DRIVER, "-rdynamic", "-ldl", rpath="$ORIGIN/../lib")
        (self.root / "bin/python3").symlink_to(self.python.name)
        (self.site / "pip").mkdir(parents=True)
        for module in ("os", "ctypes", "importlib", "pathlib", "glob", "contextlib", "platform"):
            (self.site.parent / f"{module}.py").touch()
        self.conda("python", "3.12.0", self.python)

    def module(self, path, source=""):
        """A Python file in site-packages."""
        file = self.site / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
        return file

    def extension(self, module, source="", *flags, suffix=".abi3.so", **options):
        """An extension module, by its dotted name."""
        linkage = 'extern "C"' if options.get("language") == "c++" else ""
        source += f"\n{linkage} void *PyInit_{module.rpartition('.')[2]}(void) {{ return 0; }}"
        path = self.site / (module.replace(".", "/") + suffix)
        return library(path, source, *flags, soname="", **options)

    def conda(self, name, version, *files, depends=()):
        """Record that conda installed these files."""
        paths = [
            {
                "_path": str(file.relative_to(self.root)),
                "path_type": "softlink" if file.is_symlink() else "hardlink",
                "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
                "size_in_bytes": file.stat().st_size,
            }
            for file in files
        ]
        record = {"name": name, "version": version, "depends": list(depends)}
        record |= {"files": [path["_path"] for path in paths], "paths_data": {"paths": paths}}
        path = self.root / f"conda-meta/{name}-{version}-0.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(record))
        return path

    def pip(self, name, version, *files, requires=()):
        return distribution(self.site, name, version, *files, requires=requires)

    def conda_command(self, arguments):
        """A fix, as it is printed."""
        return f"`conda install -y -p {self.root} {arguments}`"

    def really_load(self, *steps):
        """For each step: the real loader's error, or what the library's `report()` returns."""
        command = [self.python, *map(str, steps)]
        return subprocess.run(command, env={}, capture_output=True, text=True).stdout.splitlines()


def distribution(site, name, version, *files, requires=(), installer="pip"):
    """Record that pip installed these files."""
    folder = site / f"{name}-{version}.dist-info"
    folder.mkdir(parents=True)
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    (folder / "METADATA").write_text("\n".join(headers) + "\n")
    (folder / "INSTALLER").write_text(f"{installer}\n")
    (folder / "RECORD").write_text("".join(_record_line(file, site) for file in files))
    return folder


def _record_line(file, site):
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).rstrip(b"=")
    up = next(i for i, folder in enumerate([site, *site.parents]) if file.is_relative_to(folder))
    name = "../" * up + str(file.relative_to([site, *site.parents][up]))
    return f"{name},sha256={digest.decode()},{file.stat().st_size}\n"


def run(*arguments):
    """The command line, in this process, with none of the shell's variables."""
    # With no PATH, a fix does not depend on which installers this machine has.
    arguments = [*map(str, arguments), "--clean-env", "-e", "PATH=", "--jobs=0"]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--format=json")
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)


def problems(*arguments):
    """(severity, rule, file name) of each error and warning."""
    return [
        (finding["severity"], finding["rule"], Path(finding["path"]).name)
        for finding in report(*arguments)["findings"]
        if finding["severity"] != "note"
    ]
