"""`fix -- COMMAND`, with a real Python and a real installer."""

import jsonschema
import pytest

from tests.commands.fix.scene import SCHEMA, report, run
from tests.toolchain import library

OPENS = "import ctypes, os\nnative = ctypes.CDLL(os.path.dirname(__file__) + '/libnative.so')\n"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fixed(scene, code, *options):
    (scene.root.parent / "job.py").write_text(code)
    found = report("fix", "--yes", *options, "--", scene.root / "bin/python", "job.py")
    jsonschema.validate(found, SCHEMA)
    return found


def test_it_asks_before_it_runs_anything(tmp_path):
    result = run("fix", "--", "touch", "ran")
    assert (result.exit_code, (tmp_path / "ran").exists()) == (2, False)


@pytest.mark.parametrize(
    ("code", "outcome", "runs"),
    [
        ("pass", "works", 3),
        ("def f(): {}['key']\nf()", "own-error", 1),
        ("import not_installed", "own-error", 1),
        ("raise RuntimeError('bad config')", "own-error", 1),
        ("if True print()", "own-error", 1),
        ("import os\nif not os.path.exists('x'): os.mkdir('x'); os.abort()", "stopped-failing", 4),
    ],
)
def test_a_command_with_nothing_to_fix_is_told_at_once(scene, code, outcome, runs):
    found = fixed(scene, code, "--apply")
    assert (found["outcome"], found["runs"], found["applied"]) == (outcome, runs, None)
    assert found["plan"]["proven"] is (outcome == "works")


def publish(scene, name, version, source, code, requires=(), day=1):
    native = library(scene.root.parent / "libnative.so", code, soname="").read_bytes()
    files = {f"{name}/__init__.py": OPENS + source, f"{name}/libnative.so": native}
    date = {"upload-time": f"2020-01-{day:02}T00:00:00Z"}
    return scene.publish(name, version, files, requires, **date)


def test_another_order_of_imports_is_tested_and_named_with_its_line(scene):
    spoils = "os.environ.setdefault('FIRST', __name__)\n"
    scene.install(
        publish(scene, "video", "1", spoils, ""),
        publish(
            scene, "tensor", "1", spoils + "if os.environ['FIRST'] != __name__: os.abort()", ""
        ),
    )
    before = scene.contents()
    (scene.root.parent / "job.py").write_text("import sys\nimport video\nimport tensor\n")
    result = run("fix", "--yes", "--", scene.root / "bin/python", "job.py")
    assert "In job.py, line 2: import tensor before video." in result.stdout
    assert (result.exit_code, scene.contents()) == (1, before)


def test_a_variable_that_the_error_names_is_taken_away(scene, monkeypatch):
    source = "if 'MAPS' in os.environ: raise OSError(os.environ['MAPS'] + '/db is too old')"
    scene.install(publish(scene, "maps", "1", source, ""))
    monkeypatch.setenv("MAPS", "/usr/share")
    plan = fixed(scene, "import maps")["plan"]
    assert [(a["kind"], a["variable"]) for a in plan["actions"]] == [("unset-variable", "MAPS")]
    assert plan["proven"]


def with_changed_struct(scene, working):
    """Every symbol resolves. `user` was built for the size that `core` had on its day."""
    uses = "import core\ndef work(): core.native.size() == 16 or os.abort()"
    size = "int size(void) {{ return {}; }}".format
    for day in range(1, 6):
        core = publish(scene, "core", f"{day}", "", size(16 if day == working else 24), day=day)
    scene.install(core, publish(scene, "user", "1", uses, "", ["core"], day=2))
    return scene.contents()


def test_the_release_of_the_same_date_is_tried_first_and_can_be_undone(scene):
    before = with_changed_struct(scene, working=2)
    found = fixed(scene, "import user\nuser.work()", "--apply")
    trials = [(t["action"]["package"], t["action"]["version"]) for t in found["plan"]["trials"]]
    assert [each for each in trials if each[0]] == [("core", "2")]
    assert (found["outcome"], found["applied"], found["plan"]["proven"]) == ("fixed", True, True)
    assert scene.imports("user; user.work()")
    assert found["summary"]["errors"] == 0
    assert run("fix", scene.root, "--undo", "--yes").exit_code == 0
    assert scene.contents() == before


def test_when_nothing_helps_the_environment_is_as_it_was(scene):
    before = with_changed_struct(scene, working=None)
    found = fixed(scene, "import user\nuser.work()", "--apply")
    assert (found["outcome"], found["plan"]["proven"]) == ("no-fix", False)
    assert any(trial["action"]["package"] == "core" for trial in found["plan"]["trials"])
    assert scene.contents() == before


def test_a_command_that_heals_by_itself_proves_no_change(scene, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/nowhere")
    code = (
        "import os\nprint(file=open('n', 'a'), flush=True)\nos.path.getsize('n') > 2 or os.abort()"
    )
    found = fixed(scene, code)
    assert (found["outcome"], found["plan"]["proven"]) == ("stopped-failing", False)


def test_a_hang_is_no_pass_however_it_ends():
    script = "trap 'exit 0' ABRT; while :; do sleep 0.1; done"
    found = report("fix", "--yes", "--timeout=1", "--clean-env", "--", "sh", "-c", script)
    assert (found["outcome"], "did not end in 1 s" in found["failure"]) == ("no-fix", True)
