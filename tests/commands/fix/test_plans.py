"""The plans of `symgraph fix` for wheels."""

import io
import subprocess
import sysconfig
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from symgraph.commands.fix.search import budget
from symgraph.commands.fix.search.harm import failed_loads
from symgraph.commands.fix.search.outcomes import Outcomes
from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.model.finding import Severity
from tests.commands.fix.conftest import EXTENSION
from tests.commands.fix.scene import report, run
from tests.environments import Prefix
from tests.served import wheel
from tests.toolchain import library


def test_it_finds_the_newest_release_that_works_and_fetches_only_that_whole(scene):
    for major in range(1, 21):
        content = scene.core(f"{major}.0", "stale" if major < 8 else "fresh", yanked=major == 7)
    scene.core("6.5rc1", "stale")
    scene.core("6.6", "stale", **{"requires-python": "<3"})
    scene.core("6.7", "stale", tags="py3-none-win_amd64")
    scene.install(content, scene.user("1.0", "stale"))
    before, plan = scene.contents(), scene.plan()
    assert [(a["package"], a["version"]) for a in plan["actions"]] == [("core", "6.0")]
    assert (plan["proven"], len(plan["resolves"]), plan["remaining"]) == (True, 1, [])
    assert scene.server.fetched_whole() == ["core-6.0-py3-none-any.whl"]
    assert len(plan["trials"]) < 10
    assert [t["action"]["version"] for t in plan["trials"] if t["simulated"]] == ["6.0"]
    assert scene.contents() == before


def test_the_pins_of_packages_and_of_the_user_are_kept(scene, tmp_path, monkeypatch):
    scene.skewed().user("2.0", "fresh")
    (tmp_path / "pins.txt").write_text("core != 2.0  # a comment\n")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "pins.txt"))
    assert scene.changes() == [("install", "core", "1.0")]
    scene.install(scene.publish("other", "1.0", {}, ["core>=3"]))
    assert scene.changes() == [("install", "user", "2.0")]


def test_the_solver_adds_what_a_release_needs(scene):
    scene.install(scene.core("3.0", "fresh"), scene.user("1.0", "stale"))
    scene.user("2.0", "fresh", ["core", "helper<2", 'absent; os_name == "nt"'])
    for version in ("1.0", "2.0"):
        scene.publish("helper", version, {"helper.py": ""})
    plan = scene.plan()
    assert {a["command"][-2] + " " + a["command"][-1] for a in plan["actions"]} == {
        "user==2.0 helper==1.0"
    }


def test_a_release_gets_the_extras_that_it_asks_for(scene):
    scene.install(scene.core("3.0", "fresh"), scene.user("1.0", "stale"))
    scene.install(scene.publish("helper", "1.0", {}, ['more; extra == "All_Of.it"']))
    scene.publish("more", "1.0", {})
    scene.core("2.0", "stale", ["helper[all-of-it]"])
    assert scene.changes() == [("install", "core", "2.0"), ("install", "more", "1.0")]


def test_a_pin_through_an_extra_is_kept_if_a_package_asks_for_that(scene):
    scene.skewed().install(scene.publish("kit", "1.0", {}, ['core==3.0; extra == "gpu"', "gone"]))
    assert scene.plan()["problems"] == [
        "kit 1.0 requires gone. That does not hold now, and the plan does not change it",
        "If you use kit[gpu]: it requires core==3.0, which the plan would break",
    ]
    scene.install(scene.publish("top", "1.0", {}, ["kit[gpu]"]))
    assert scene.changes() == []


def test_a_release_that_breaks_a_package_of_pure_python_is_no_fix(scene):
    (scene.skewed().site / "core/io.py").touch()
    with (scene.site / "core-3.0.dist-info/RECORD").open("a") as record:
        record.write("core/io.py,,\n")
    scene.install(scene.publish("tool", "1.0", {"tool.py": "import core.io"}))
    plan = scene.plan()
    assert (plan["proven"], plan["trials"][0]["detail"][:24]) == (False, "`import tool` would fail")


def test_removing_a_library_or_its_user_is_no_fix(scene, tmp_path):
    """As with NVIDIA's wheels: they share a namespace's file, and no import loads them."""
    for version in "12":
        source = f"int core{version}(void) {{ return 0; }}"
        core = library(tmp_path / version / "libcore.so", source, "-Wl,--default-symver")
        files = {"vendor/__init__.py": "", "vendor/libcore.so": core.read_bytes()}
        content = scene.publish("core", version, files)
        scene.install(*[content] * (version == "1"))
    source = "int core2(void); int (*use)(void) = core2;"
    kit = library(tmp_path / "libkit.so", source, needs=[core], rpath="$ORIGIN").read_bytes()
    scene.install(scene.publish("kit", "1", {"vendor/__init__.py": "", "vendor/libkit.so": kit}))
    assert ("install", "core", "2") in scene.changes()
    assert "remove" not in str(scene.changes())


def test_the_small_package_is_tried_before_the_framework(scene, monkeypatch):
    monkeypatch.setattr("symgraph.commands.fix.search.proposals._FRAMEWORK_BYTES", 100_000)
    scene.core("2.0", "stale")
    files = {"core/libcore.so": scene.built["fresh"]["core"] + bytes(200_000)}
    scene.install(scene.publish("core", "3.0", files), scene.user("9.0", "stale"))
    for major in range(3, 9):
        scene.user(f"{major}.0", "fresh", [f"core=={major}.0"])
    plan = scene.plan()
    assert [(each["package"], each["version"]) for each in plan["actions"]] == [("user", "3.0")]
    assert {trial["action"]["package"] for trial in plan["trials"]} == {"user"}


def test_a_release_that_breaks_another_package_is_no_fix(scene, built):
    files = {"second/__init__.py": "from . import _e", "second/_e.so": built["fresh"]["user"]}
    scene.skewed().install(scene.publish("second", "1.0", files))
    result = run("fix", scene.root)
    assert "No fix was proven" in result.stdout
    assert "tried: core 2.0 and 1.0: another problem (simulated): second " in result.stdout
    assert "Plan" not in result.stdout


def test_a_release_without_the_module_is_no_fix(scene):
    scene.install(scene.core("3.0", "fresh"), scene.user("1.0", "stale"))
    scene.publish("user", "2.0", {"renamed.py": ""})
    assert "the module user would be gone" in run("fix", scene.root).stdout


def test_it_goes_on_when_a_change_uncovers_another_fault(scene):
    scene.skewed()
    (scene.site / "user/_e.so").write_bytes(b"\x7fELF")
    assert scene.changes() == [("install", "user", "1.0"), ("install", "core", "2.0")]


def test_a_copy_that_overwrote_another_is_removed(scene, built):
    scene.install(scene.core("2.0", "stale"), scene.user("1.0", "stale"))
    scene.install(scene.publish("fork", "1.0", {"core/libcore.so": built["fresh"]["core"]}))
    assert scene.changes() == [("remove", "fork", "1.0"), ("install", "core", "2.0")]


def test_a_variable_is_proven_offline_and_left_to_the_user(scene, tmp_path, built):
    scene.install(scene.core("2.0", "stale"), scene.user("1.0", "stale"))
    (tmp_path / "other/user").mkdir(parents=True)
    (tmp_path / "other/user/__init__.py").write_text("from . import _e")
    (tmp_path / "other/user/_e.cpython-37m-x86_64-linux-gnu.so").write_bytes(built["stale"]["user"])
    result = run("fix", scene.root, "--offline", "--apply", "-y", f"-ePYTHONPATH={tmp_path}/other")
    assert (result.exit_code, scene.server.sent) == (1, [])
    assert (
        "Plan (simulated: fixes 1 error, brings no new error):\n  unset PYTHONPATH" in result.stdout
    )


def test_steps_and_logs_choose_the_faults(scene, tmp_path):
    scene.skewed()
    unrelated = scene.plan("--load", "core")
    assert (unrelated["actions"], "No fix was sought" in unrelated["problems"][0]) == ([], True)
    assert scene.changes("--load", "user") == [("install", "core", "2.0")]
    log = subprocess.run([scene.root / "bin/python", "-Bc", "import user"], capture_output=True)
    (tmp_path / "log").write_bytes(log.stderr)
    plan = report("fix", "--log", tmp_path / "log")["plan"]
    assert ([action["version"] for action in plan["actions"]], plan["problems"]) == (["2.0"], [])


def test_a_fault_that_only_the_log_shows_is_not_denied(scene, tmp_path):
    scene.install(scene.core("2.0", "stale"), scene.user("1.0", "stale"))
    (tmp_path / "log").write_text(
        f'  File "{scene.site}/user/__init__.py", line 1, in <module>\n    from . import _e\n'
        '  File "user/_e.pyx", line 1, in init user._e\n'
        "ValueError: core.Thing size changed, may indicate binary incompatibility. "
        "Expected 96 from C header, got 88 from PyObject\n"
    )
    result = run("fix", scene.root, "--log", tmp_path / "log")
    assert (result.exit_code, "No fix was proven" in result.stdout) == (1, True)
    (tmp_path / "log").write_text("ImportError: libx.so.1: cannot open shared object file")
    said = run("fix", scene.root, "--log", tmp_path / "log").stdout
    assert ("No cause of the log's error" in said, "no problems" in said) == (True, False)


def test_a_copy_in_the_users_folder_is_removed(tmp_path, server, built):
    env, own = Prefix(tmp_path / "env"), Path.home() / ".local/lib/python3.12/site-packages"
    for site, version, symbol in ((env.site, "1.0", "fresh"), (own, "2.0", "stale")):
        files = {"user/__init__.py": "from . import _e", "user/_e.so": built[symbol]["user"]}
        files["core/libcore.so"] = built["fresh"]["core"]
        zipfile.ZipFile(io.BytesIO(wheel("user", version, files)[1])).extractall(site)
    plan = report("fix", env.root, "--offline")["plan"]
    assert [(action["kind"], action["version"]) for action in plan["actions"]] == [
        ("remove", "2.0")
    ]


def test_pip_over_a_part_of_another_release_is_mended_though_it_only_warns(scene, built):
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    files = {"user/__init__.py": "", f"user/_e{suffix}": built["stale"]["user"]}
    older = files | {f"user/more/_e{suffix}": built["stale"]["user"]}
    scene.install(scene.core("2.0", "stale"), scene.publish("user", "1.0", older))
    files[f"user/_e{suffix}"] += b"\0"
    scene.install(scene.publish("fork", "2.0", files))
    assert scene.changes() == [("remove", "fork", "2.0"), ("install", "user", "1.0")]


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_SCANS_IN_A_TURN", 1, "its limit of 1 simulation."),
        ("MAX_MINUTES", 0, "its limit of 0 minutes of processor time."),
    ],
)
def test_a_search_ends_at_its_limit_and_says_so(scene, built, monkeypatch, limit, value, message):
    files = {"second/__init__.py": "from . import _e", "second/_e.so": built["fresh"]["user"]}
    scene.skewed().install(scene.publish("second", "1.0", files))
    monkeypatch.setattr(budget, limit, value)
    said = run("fix", scene.root).stdout
    assert message in said
    assert ("tried: core 2.0" in said) == bool(value)


def test_a_release_that_was_proven_before_the_limit_is_kept(scene, monkeypatch):
    scene.install(scene.core("1.0", "stale"), scene.user("1.0", "fresh"))
    for version, symbol in {"2.0": "fresh", "3.0": "fresh", "4.0": "fresh", "5.0": "stale"}.items():
        scene.core(version, symbol)
    monkeypatch.setattr("symgraph.commands.fix.search.preview.Preview.result", lambda *_: None)
    assert scene.changes() == [("install", "core", "4.0")]
    monkeypatch.setattr(budget, "MAX_SCANS", 2)
    assert scene.changes() == [("install", "core", "2.0")]


def test_a_way_that_leads_nowhere_leaves_a_turn_for_the_next(scene, built, monkeypatch):
    files = {"second/__init__.py": "from . import _e", "second/_e.so": built["fresh"]["user"]}
    scene.skewed().install(scene.publish("second", "1.0", files, ["core"]))
    scene.user("2.0", "fresh", ["core", "helper"])
    scene.publish("helper", "1.0", {"helper.py": ""})
    monkeypatch.setattr(budget, "MAX_SCANS_IN_A_TURN", 1)
    assert scene.changes() == [("install", "user", "2.0"), ("install", "helper", "1.0")]


@pytest.mark.parametrize(
    ("fault", "is_taken_on"),
    [("version-skew", True), ("own-files", False), ("host-library", False), ("deleted-file", True)],
)
def test_only_warnings_of_what_does_not_fit_are_taken_on(scene, built, fault, is_taken_on):
    """`user.extra` is optional, so that it fails is only a warning."""
    files = {"user/__init__.py": "", "user/extra/__init__.py": ""}
    files |= {f"user/{name}.py": "" for name in "abc"} | {"user/_f.so": built["other"]["user"]}
    files["user/extra/_e.so"] = built["other"]["extra"]
    core = {"core/libcore.so": built["stale" if fault == "deleted-file" else "fresh"]["core"]}
    files |= core if fault == "own-files" else {}
    scene.install(scene.publish("user", "1.0", files, ["core<3"] * (fault == "version-skew")))
    if fault in ("version-skew", "deleted-file"):
        scene.install(scene.publish("core", "3.0", core))
    if fault == "deleted-file":
        (scene.site / "core/libcore.so").unlink()
    found = report("fix", scene.root, "--offline")
    assert found["findings"][0]["severity"] == "warning"
    assert found["plan"]["proven"] is not is_taken_on


def fault(path, severity, needs_fixing=True, message=None):
    """Stands for a problem with one fault."""
    lead = SimpleNamespace(rule="undefined-symbol", loader_message=message)
    fields = {"path": path, "id": path, "severity": Severity(severity), "steps": ()}
    single = SimpleNamespace(lead=lead, needs_fixing=needs_fixing, **fields)
    single.singles = [single]
    return single


def state(*problems, **outcomes):
    return EnvironmentState(problems=problems, scan=None, outcomes=Outcomes(**outcomes))


@pytest.mark.parametrize("is_harmful", [True, False])
def test_a_warning_that_another_change_made_harmless_is_left(is_harmful):
    now = state(fault("a.so", "warning", is_harmful))
    assert len(now.worth_fixing(fault("a.so", "warning"))) == is_harmful


@pytest.mark.parametrize(("severity", "is_proven"), [("warning", True), ("note", False)])
def test_a_module_that_never_loaded_may_stay_broken_if_a_warning_says_so(severity, is_proven):
    target, optional = fault("a.so", "error"), fault("3d.so", "error", message="no lib3d")
    target.singles.append(optional)
    before = state(target, unloadable={"3d.so": {"no lib3d"}})
    after = state(fault("3d.so", severity, False), unloadable={"3d.so": {"no lib3d"}})
    assert any(failed_loads(target, before, after)) is not is_proven


def test_a_private_copy_inside_another_package_meets_no_requirement(scene, built):
    scene.install(scene.core("3.0", "fresh"), scene.user("1.0", "stale"))
    files = {"helper/__init__.py": "", "helper/libhelper.so": built["fresh"]["core"]}
    scene.install(scene.publish("helper", "1.0", files), site=scene.site / "user/_vendor")
    scene.user("2.0", "fresh", ["core", "helper"])
    assert scene.changes() == [("install", "user", "2.0"), ("install", "helper", "1.0")]


def test_a_package_of_the_conda_prefix_under_a_venv_meets_no_requirement(tmp_path, server, built):
    base = Prefix(tmp_path / "base")
    base.conda("helper", "1.0", base.module("helper.py"))
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").symlink_to(base.python)
    (tmp_path / "env/pyvenv.cfg").write_text(f"home = {base.root}/bin\nversion = 3.12.0\n")
    for version, symbol, requires in (("2.0", "fresh", ["helper"]), ("1.0", "stale", [])):
        files = {"user/__init__.py": "from . import _e", "user/_e.so": built[symbol]["user"]}
        files["core/libcore.so"] = built["fresh"]["core"]
        name, content = wheel("user", version, files, requires)
        server.add_wheel(name, content)
    site = tmp_path / "env/lib/python3.12/site-packages"
    zipfile.ZipFile(io.BytesIO(content)).extractall(site)
    (site / "libbase.so").symlink_to(library(base.lib / "libbase.so"))  # leads the scan there
    server.add_wheel(*wheel("helper", "1.0", {"helper.py": ""}))
    actions = report("fix", tmp_path / "env")["plan"]["actions"]
    assert [action["package"] for action in actions] == ["user", "helper"]


def provider(scene, tmp_path, name, major, needs=()):
    """Each release of it has another major version of its library."""
    path, others = tmp_path / f"lib{name}.so.{major}", [tmp_path / f"lib{n}.so.1" for n in needs]
    library(path, f"int {name}(void) {{ return 0; }}", needs=others, rpath="$ORIGIN")
    return scene.publish(name, f"{major}.0", {f"libs/{path.name}": path.read_bytes()}, needs)


def user_of(scene, tmp_path, *names, major=1):
    needs = [tmp_path / f"lib{name}.so.{major}" for name in names]
    module = library(tmp_path / "_e.so", EXTENSION % names[0], needs=needs, rpath="$ORIGIN/../libs")
    files = {"user/__init__.py": "from . import _e", "user/_e.so": module.read_bytes()}
    return scene.publish("user", f"{major}.0", files, names)


def test_two_faults_of_one_file_are_fixed_in_turn(scene, tmp_path):
    for name in ("left", "right"):
        provider(scene, tmp_path, name, 1)
        scene.install(provider(scene, tmp_path, name, 2))
    scene.install(user_of(scene, tmp_path, "left", "right"))
    done = report("fix", scene.root, "--apply", "--yes")
    assert sorted(action["package"] for action in done["plan"]["actions"]) == ["left", "right"]
    assert (done["unexpected"], scene.imports()) == ([], True)


def test_half_a_fix_of_a_file_does_not_stand_in_the_way_of_a_whole_one(scene, tmp_path):
    provider(scene, tmp_path, "left", 1)
    library(tmp_path / "libright.so.1")
    scene.install(*(provider(scene, tmp_path, name, 2) for name in ("left", "right")))
    scene.install(user_of(scene, tmp_path, "left", "right"))
    assert scene.changes() == []
    user_of(scene, tmp_path, "left", "right", major=2)
    assert scene.changes() == [("install", "user", "2.0")]


def test_a_release_that_lacks_one_more_is_completed_before_the_solver_is_asked(scene, tmp_path):
    provider(scene, tmp_path, "inner", 1)
    provider(scene, tmp_path, "outer", 1, ["inner"])
    scene.install(*(provider(scene, tmp_path, name, 2) for name in ("inner", "outer")))
    scene.install(user_of(scene, tmp_path, "outer"))
    scene.user("0.5", "fresh", ["core"])
    scene.core("3.0", "fresh")
    assert scene.changes() == [("install", "outer", "1.0"), ("install", "inner", "1.0")]
    assert not [name for name in scene.server.fetched_whole() if name.startswith("core")]


def test_a_tool_moves_forward_before_an_old_library_comes_back(scene, tmp_path):
    provider(scene, tmp_path, "tls", 1)
    scene.install(provider(scene, tmp_path, "tls", 3), user_of(scene, tmp_path, "tls"))
    assert scene.changes() == [("install", "tls", "1.0")]
    provider(scene, tmp_path, "zip", 3)
    user_of(scene, tmp_path, "tls", "zip", major=3)
    assert scene.changes() == [("install", "user", "3.0"), ("install", "zip", "3.0")]


def test_an_empty_release_is_no_fix_for_modules_in_a_site_folder_of_their_own(scene, tmp_path):
    library(tmp_path / "libleft.so.1")
    scene.install(provider(scene, tmp_path, "left", 2))
    user_of(scene, tmp_path, "left")
    files = {"own.prefix/site-packages/_e.so": (tmp_path / "_e.so").read_bytes()}
    scene.install(scene.publish("user", "2.0", files, ["left"]))
    scene.publish("user", "0.1", {})
    assert "the module _e would be gone" in run("fix", scene.root).stdout
