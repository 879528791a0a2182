"""Builds the real broken and sound environments of cases.toml from published packages.

    python -m checks.case_recipes FOLDER [NAME]...

It needs micromamba, pip, g++, and Debian 12 for the cases that take Debian's packages.
"""

import json
import os
import re
import shutil
import sys
import zipfile

from checks import harness
from checks.harness import replace_file

CASES = harness.read_toml("cases.toml")
BROKEN_OR_FIXED = re.compile(r"\{([^{}|]*)\|([^{}|]*)\}")
PLACE = re.compile(r"\{(case|env|site)\}")
TORCH_EXTENSION = """
#include <Python.h>
#include <c10/core/WrapDimMinimal.h>
long last_axis(long rank) { return c10::maybe_wrap_dim(-1, rank); }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ph_cpu"};
PyMODINIT_FUNC PyInit_ph_cpu() { return PyModule_Create(&definition); }
"""


def build(folder, name, fixed=False):
    """The folder of a case, or of its repaired twin. It is built unless it is there."""
    home = folder / (f"{name}-fixed" if fixed else name)
    if not (home / "env").exists():
        home.mkdir(parents=True, exist_ok=True)
        try:
            for step in CASES[name]["steps"]:
                take_step(Steps(home), step, fixed)
        except BaseException:
            shutil.rmtree(home / "env", ignore_errors=True)  # so that the next run starts again
            raise
    return home


def take_step(steps, text, fixed):
    words = BROKEN_OR_FIXED.sub(r"\2" if fixed else r"\1", text).split()
    if words[0] == ("broken:" if fixed else "fixed:"):
        return
    if words[0] in ("broken:", "fixed:"):
        del words[0]
    name, *arguments = (PLACE.sub(lambda place: str(getattr(steps, place[1])), w) for w in words)
    getattr(steps, name)(*arguments)


class Steps:
    """Each method is a step that a recipe can name. A relative path is in the case's folder."""

    def __init__(self, case):
        self.case, self.env = case, case / "env"

    @property
    def site(self):
        folders = (path for path in self.env.glob("lib/python3.*") if not path.is_symlink())
        return next(folders) / "site-packages"

    def conda(self, *specs):
        harness.conda(self.env, *specs)

    def conda_force(self, *specs):
        harness.conda(self.env, "--no-deps", *specs, verb="install")

    def conda_in(self, prefix, *specs):
        harness.conda(self.case / prefix, *specs)

    def venv(self, version):
        harness.venv(self.env, version)

    def host_venv(self):
        harness.run(sys.executable, "-m", "venv", self.env)

    def pip(self, *arguments):
        harness.pip("install", "--no-compile", *arguments, prefix=self.env)

    def pip_remove(self, *names):
        harness.pip("uninstall", "-y", *names, prefix=self.env)

    def debian(self, root, *packages):
        harness.unpack_debian(self.case / root, *packages)

    def link(self, path, target):
        (self.case / path).symlink_to(target)

    def copy_file(self, source, target):
        shutil.copy(self.case / source, self.case / target)

    def copy_folder(self, source, target):
        shutil.copytree(self.case / source, self.case / target)

    def delete_file(self, path):
        (self.case / path).unlink()

    def delete_folder(self, path):
        shutil.rmtree(self.case / path)

    # The steps from here on serve only one or two cases.

    def unpack_torch_libraries(self, requirement, *names):
        wheel = self.case / "wheel"
        harness.pip("download", "--no-deps", "-d", wheel, requirement, prefix=self.env)
        with zipfile.ZipFile(next(wheel.glob("*.whl"))) as archive:
            archive.extractall(self.site, [f"torch/lib/{name}" for name in names])
        shutil.rmtree(wheel)

    def compile_torch_extension(self, torch, *flags):
        output = self.site / "ph_cpu.cpython-39-x86_64-linux-gnu.so"
        paths = (f"-I{self.env}/include/python3.9", f"-I{torch}/include", f"-L{torch}/lib")
        compiler = ("g++", "-O1", "-shared", "-fPIC", "-xc++", "-")
        harness.run(
            *compiler, *paths, "-lc10", *flags, "-o", output, input=TORCH_EXTENSION.encode()
        )

    def compile_uwsgi(self, requirement, profile):
        variables = os.environ | {"UWSGI_PROFILE_OVERRIDE": profile}
        options = ("--no-cache-dir", "--no-binary=uwsgi")
        harness.pip("install", *options, requirement, prefix=self.env, env=variables)

    def preload_libstdcxx(self):
        preload = "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')\n"
        (self.site / "preload.pth").write_text(preload)

    def write_extension_loader(self, library, mode):
        code = f"import ctypes\npath = {library!r}\nctypes.CDLL(path, ctypes.{mode})\n"
        (self.site / "extension_loader.py").write_text(code)

    def set_on_activation(self, variable, value):
        (self.env / "conda-meta/state").write_text(json.dumps({"env_vars": {variable: value}}))

    def turn_link_into_text(self, path):
        link = self.case / path
        replace_file(link, bytes(link.readlink()))

    def cut_to_8_mib(self, pattern):
        (library,) = self.site.glob(pattern)
        replace_file(library, library.read_bytes()[: 8 << 20])


if __name__ == "__main__":
    top, chosen = harness.read_command_line(__doc__, CASES)
    for each in chosen:
        print(build(top, each))
