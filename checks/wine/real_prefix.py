"""The real prefix: what `import numpy` loads, and symgraph itself under its Python."""

import json
import os
import re
import shutil
import tomllib
from fnmatch import fnmatch

from checks.harness import CHECKOUT, pip, problems, wheels_for
from checks.wine.windows import WindowsPython, off_drive, on_drive
from symgraph.loader.windows.load import AT_FIRST_CALL
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from symgraph.simulate.steps import Step

_LOADED = re.compile(r'Loaded L"(.*)" at \w+: \w+')
_CRASH = "0xc06d007f"
# What no model of the loader could list, and why.
_LEFT_OUT = {
    "ucrtbase.dll": "Windows takes its own",
    "zlib1.dll": "needed by Wine's user32.dll",
    **dict.fromkeys(
        ("mkl_def.*", "mkl_avx*", "mkl_mc*", "mkl_vml_*", "libimalloc.dll"),
        "opened by MKL's own code",
    ),
}


def check_numpy(folder):
    python = WindowsPython(folder)
    for state, path in (("activated", python.activated), ("not activated", [])):
        done = python.run("-c", "import numpy", path=path, debug="-all,+loaddll")
        real = {*filter(None, map(off_drive, _LOADED.findall(done.stderr)))}
        left_out = {
            name: why
            for name in sorted(map(os.path.basename, real))
            for glob, why in _LEFT_OUT.items()
            if fnmatch(name, glob)
        }
        real = {file for file in real if os.path.basename(file) not in left_out}
        files, messages = _modelled(python.prefix, ";".join([*map(str, path), "C:\\Windows"]))
        difference = f"; only Wine {real - files}, only the model {files - real}" * (real != files)
        yield real == files, f"{state}: {len(real)} files{difference}. Left out: {left_out}"
        crashes = _CRASH in done.stderr
        agrees = crashes == any(_CRASH in each for each in messages) == bool(done.returncode)
        yield agrees, f"{state}: Python {'dies with ' + _CRASH if crashes else 'works'}"


def _modelled(prefix, path):
    """After the import, MKL's threading layer is loaded, as a scan does, and is called."""
    options = Options(prefix=str(prefix), variables={"PATH": path}, jobs=0)
    with open_world([], options, imports=True) as world:
        named = world.environment.paths_named
        (layer,) = (prefix / "Library/bin").glob("mkl_intel_thread.*dll")
        run = world.start.then(Step("numpy", is_module=True)).then(Step(str(layer)))
        links = [link for each in run.process.links.values() for link in each]
        later = [named(link.dependency.name)[0] for link in links if link.via == AT_FIRST_CALL]
        files = {each.lower() for each in (*(image.path for image in run.process.links), *later)}
        return files, [warning.message for warning in run.result.loads[0].outcome.warnings]


def check_scan(folder):
    python = WindowsPython(folder)
    # symgraph's own numpy is a wheel, so that it starts whether or not the prefix is activated.
    site = (CHECKOUT, _dependencies(folder))
    for path, expected in ((python.activated, []), ([], ["not-activated"])):
        scan = ("scan", on_drive(python.prefix), "--format", "json", "--fail-on", "never")
        done = python.run("-m", "symgraph", *scan, "-e", "PYTHONPATH=", path=path, site=site)
        if done.returncode:
            yield False, f"the scan fails:\n{done.stderr[-3000:]}"
            return
        found = problems(json.loads(done.stdout))
        causes = [each["cause"]["kind"] for each in found]
        said = [each["message"] for each in found] or "no problems"
        yield causes == expected, f"{'activated' if path else 'not activated'}: {said}"


def check_venv(folder):
    """Run under Wine, where the base that pyvenv.cfg names can be found."""
    python, venv = WindowsPython(folder), folder / "venv"
    site = (CHECKOUT, _dependencies(folder))
    for flags in ([], ["--system-site-packages"]):
        python.run("-m", "venv", "--clear", "--without-pip", *flags, on_drive(venv))
        shutil.copy(python.prefix / "ucrtbase.dll", venv / "Scripts")  # Wine's own is turned off
        command = [on_drive(venv / "Scripts/python.exe"), "-c", "import numpy"]
        start = f"import subprocess; raise SystemExit(subprocess.call({command}))"
        real = python.run("-c", start, path=python.activated)
        load = ("load", "numpy", "--prefix", on_drive(venv), "--format=json", "-e", "PYTHONPATH=")
        done = python.run("-m", "symgraph", *load, path=python.activated, site=site)
        error = json.loads(done.stdout)["steps"][0]["error"] if done.stdout else done.stderr
        agrees = error in real.stderr if error else real.returncode == 0
        yield (
            agrees and bool(error) != bool(flags),
            f"`import numpy` in a venv {flags}: {error or 'works'}",
        )


def _dependencies(folder):
    home = folder / "deps"
    if not home.exists():
        needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
        names = (requirement.partition(";")[0] for requirement in needed)
        pip("install", *wheels_for("3.11", "win_amd64"), "--target", home, *names, "colorama")
    return home
