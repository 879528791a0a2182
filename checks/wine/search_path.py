"""Where a Windows Python imports from: the user's site folder, PYTHONPATH and `._pth` files.

Each place holds a module of its own name. Python and the model must import the same ones.
"""

import shutil
from contextlib import ExitStack

from checks.wine.windows import WindowsPython, on_drive
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from symgraph.simulate.steps import Step

# The second has a user's folder of another name, and declares its site folder to conda.
PYTHONS = {"win-64": ("python=3.11", "numpy"), "win-64-314t": ("python=3.14=*t",)}
_USERS = ("Python311", "Python314", "Python314t")
_PROBE = """import sys
for name in sys.argv[1:]:
    try: print(__import__(name).__name__)
    except ImportError: pass
"""
_STANDARD = "Lib\r\nDLLs\r\n.\r\n"


def check_search_path(folder):
    for name, specs in PYTHONS.items():
        python, work = WindowsPython(folder, name, specs), folder / "places"
        shutil.rmtree(work, ignore_errors=True)
        try:
            yield from _compare_all(python, work)
        finally:
            for path in (*python.prefix.glob("*._pth"), *python.prefix.rglob("in_site.py")):
                path.unlink()
            shutil.rmtree(work)


def _compare_all(python, work):
    places = {
        "in_site": python.prefix / "Lib/site-packages",
        "in_pythonpath": work / "pythonpath",
        "in_listed": work / "listed",
        "in_other": work / "other",
        "behind_pth": work / "behind",
        "in_user_base": work / "base/Python311/site-packages",
        **{f"in_{user}": work / "appdata/Python" / user / "site-packages" for user in _USERS},
    }
    for module, place in places.items():
        place.mkdir(parents=True, exist_ok=True)
        (place / f"{module}.py").touch()
    (work / "listed/more.pth").write_text("..\\behind\n")
    (work / "probe.py").write_text(_PROBE)
    own = f"{next(python.prefix.glob('python3[0-9]*.dll')).stem}._pth"
    listed, other = (f"{_STANDARD}..\\places\\{n} # a note\r\n" for n in ("listed", "other"))
    cases = {
        "as installed": ({}, {}),
        "PYTHONNOUSERSITE": ({"PYTHONNOUSERSITE": "1"}, {}),
        "PYTHONUSERBASE": ({"PYTHONUSERBASE": work / "base"}, {}),
        "._pth": ({}, {own: f"{listed}#import site"}),
        "._pth with import site": ({}, {own: f"{listed}import site"}),
        "python._pth": ({}, {"python._pth": listed}),
        "both ._pth files": ({}, {own: listed, "python._pth": other}),
        "another version's ._pth": ({}, {"python39._pth": listed}),
    }
    for case, (settings, files) in cases.items():
        variables = {"APPDATA": work / "appdata", "PYTHONPATH": work / "pythonpath"} | settings
        with ExitStack() as undo:
            for name, text in files.items():
                (python.prefix / name).write_text(text)
                undo.callback((python.prefix / name).unlink)
            real = _really(python, work, places, variables)
            ours = _modelled(python, places, variables)
        difference = f", the model {ours}" * (real != ours)
        yield real == ours, f"{python.prefix.name}, {case}: Python imports {real}{difference}"


def _really(python, work, modules, variables):
    """Wine sets APPDATA itself, so a first Python sets the variables and starts a second."""
    settings = {name: v if isinstance(v, str) else on_drive(v) for name, v in variables.items()}
    command = [on_drive(python.prefix / "python.exe"), "-B", on_drive(work / "probe.py"), *modules]
    start = (
        f"import os, subprocess; os.environ.update({settings}); subprocess.check_call({command})"
    )
    done = python.run("-c", start)
    if done.returncode:
        raise SystemExit(f"Python failed under Wine:\n{done.stderr[-2000:]}")
    return done.stdout.split()


def _modelled(python, modules, variables):
    variables = {name: str(value) for name, value in variables.items()}
    options = Options(exe=str(python.prefix / "python.exe"), variables=variables, jobs=0)
    with open_world([], options, imports=True) as world:
        results = {name: world.start.then(Step(name, is_module=True)).result for name in modules}
        return [name for name, result in results.items() if not result.any_error]
