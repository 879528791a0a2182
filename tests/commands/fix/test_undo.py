"""What `fix` saves, and how it is put back."""

import hashlib
import json
import os
import shutil
import subprocess
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from symgraph.commands.fix.applying import saved, transaction
from tests.commands.fix.scene import contents, run


def apply(scene):
    return run("fix", scene.root, "--apply", "--yes")


def undo(scene):
    return run("fix", scene.root, "--undo", "--yes")


@pytest.fixture
def cut_short(scene, monkeypatch):
    """The installer has run, and symgraph ended before it could do anything more."""

    def die(*_):
        raise SystemExit(9)

    before = scene.skewed().contents()
    with monkeypatch.context() as patch:
        patch.setattr(transaction.Transaction, "_keep", die)
        patch.setattr(transaction.Transaction, "_put_back", lambda *_: None)
        assert apply(scene).exit_code == 9
    return before


def test_undo_brings_back_edits_and_needs_no_index_and_no_installer(scene, monkeypatch):
    scene.install(scene.core("2.0", "stale"), scene.user("1.0", "stale"))
    (scene.site / "core/__init__.py").write_text("MY_PATCH = 1")
    (scene.site / "core/libcore.so").write_bytes(b"\x7fELF")
    before = scene.contents()
    assert any("your edits to core/__init__.py" in note for note in scene.plan()["problems"])
    assert (apply(scene).exit_code, scene.imports()) == (0, True)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    subprocess.run([scene.root / "bin/python", "-Oc", "import core"], check=True)
    scene.server.sent.clear()
    monkeypatch.setenv("PATH", "")
    assert (undo(scene).exit_code, scene.contents(), scene.server.sent) == (0, before, [])
    assert "no fix to undo" in undo(scene).stderr
    assert [p.name for p in saved.state_folder().rglob("*") if p.is_file()] == ["lock"]


def test_undo_keeps_later_work(scene):
    before = scene.skewed().contents()
    apply(scene)
    scene.install(scene.publish("later", "1.0", {"later.py": ""}))
    (scene.site / "core/__init__.py").write_text("LATER = 1")
    refused = undo(scene)
    assert (refused.exit_code, "core/__init__.py: changed since" in refused.stderr) == (2, True)
    assert scene.imports()
    (scene.site / "core/__init__.py").unlink()
    assert undo(scene).exit_code == 0
    assert {p: each for p, each in scene.contents().items() if "/later" not in str(p)} == before
    assert scene.imports("later")


def test_undo_does_not_mix_two_releases(scene):
    scene.skewed()
    apply(scene)
    (scene.site / "core-2.0.dist-info").rename(scene.site / "core-1.0.dist-info")
    assert "changed since the fix" in undo(scene).stderr


def test_undo_does_not_break_a_later_package(scene):
    apply(scene.skewed())
    scene.install(scene.publish("later", "1.0", {"later.py": ""}, ["core<3"]))
    before, refused = scene.contents(), undo(scene)
    assert "later 1.0 was installed after the fix, and requires core<3" in refused.stderr
    assert (refused.exit_code, scene.contents()) == (2, before)


def test_a_new_time_on_a_file_is_no_edit(scene):
    before = scene.skewed().contents()
    apply(scene)
    os.utime(scene.site / "core/libcore.so", (1, 1))
    assert (undo(scene).exit_code, scene.contents()) == (0, before)


def test_every_command_tells_of_a_fix_that_was_cut_short(scene, cut_short):
    assert f"`symgraph fix {scene.root} --undo`" in run("scan", scene.root).stderr
    assert run("scan", scene.root).exit_code == 2
    assert "may be half changed. First run" in run("fix", scene.root).stderr
    assert (apply(scene).exit_code, scene.imports()) == (0, True)
    assert (undo(scene).exit_code, scene.contents()) == (0, cut_short)


def test_a_recovery_keeps_later_work(scene, cut_short):
    scene.install(scene.publish("later", "1.0", {"later/__init__.py": ""}))
    (scene.site / "user/__init__.py").write_text("LATER = 1")
    (scene.site / "core/notes.txt").write_text("mine")
    assert "moved to" in undo(scene).stderr
    assert (scene.imports("later"), scene.imports("user")) == (True, True)
    assert next(saved.state_folder().rglob("notes.txt")).read_text() == "mine"
    assert (scene.site / "core/libcore.so").read_bytes() == scene.built["fresh"]["core"]


def test_a_recovery_keeps_a_later_edit_of_the_fixs_own_file(scene, cut_short):
    (scene.site / "core/__init__.py").write_text("LATER = 1")
    assert (undo(scene).exit_code, scene.contents()) == (0, cut_short)
    assert [p.read_text() for p in saved.state_folder().rglob("__init__.py")] == ["LATER = 1"]


def test_an_environment_that_was_made_anew_is_not_recovered(scene, cut_short):
    shutil.rmtree(scene.root)
    venv.create(scene.root, symlinks=True)
    before = scene.contents()
    assert "--undo" not in run("scan", scene.root).stderr
    assert ("no fix to undo" in undo(scene).stderr, scene.contents()) == (True, before)


def test_with_no_room_nothing_is_started(scene, monkeypatch):
    before = scene.skewed().contents()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    result = apply(scene)
    assert (result.exit_code, "has 1 MB free" in result.stderr) == (2, True)
    assert ("Running" in result.stderr, scene.contents()) == (False, before)


def test_it_works_where_no_hard_link_can_be_made(scene, monkeypatch):
    def link(source, target):
        if "/fixes/" in f"{source}{target}":
            raise OSError(18, "Invalid cross-device link")
        real(source, target)

    before, real = scene.skewed().contents(), os.link
    monkeypatch.setattr(os, "link", link)
    assert (apply(scene).exit_code, undo(scene).exit_code, scene.contents()) == (0, 0, before)


def test_the_oldest_fixes_are_dropped_and_an_unfinished_one_never_is(server, tmp_path):
    for name, progress in enumerate(["applying", "applied", "applied", "applied"]):
        (tmp_path / str(name)).mkdir()
        fix = saved.new_fix(str(tmp_path / str(name)), [])
        fix.started, fix.size = name, saved.MAX_BYTES // 2
        fix.mark(saved.FixStatus(progress))
    assert [Path(fix.prefix).name for fix in saved.drop_oldest()] == ["1"]


def test_format_1_can_be_undone(server, tmp_path):
    """Later releases must pass this as it is."""

    def digest(path):
        return hashlib.sha256(bytes(path)).hexdigest()

    prefix = tmp_path / "env"
    folder = Path.home() / ".local/state/symgraph/fixes" / digest(prefix)[:16] / "1"
    old, new = prefix / "old", prefix / "new"
    (folder / "files").mkdir(parents=True)
    prefix.mkdir()
    new.write_text("new")
    (folder / "files" / digest(old)[:32]).write_text("mine")
    head = {"prefix": str(prefix), "changes": ["x"], "started": 1.5, "progress": "applied"}
    head["birth"] = ""
    (folder / "fix.json").write_text(json.dumps({"format": 1, "size": 4, **head}))
    status, owner = new.stat(), [os.getuid(), os.getgid()]
    snapshot = {
        "extent": {
            name: [] for name in ("roots", "skipped", "planned", "expected", "of_others", "names")
        },
        "before": {str(old): [0o100640, 4, 5, "", 6, *owner]},
        "after": {str(old): None, str(new): [status.st_mode, 3, status.st_mtime_ns, "", 7, *owner]},
    }
    (folder / "snapshot.json").write_text(json.dumps(snapshot))
    assert run("fix", prefix, "--undo", "--yes").exit_code == 0
    assert contents(prefix) == {old: (0o100640, hashlib.sha256(b"mine").digest())}
