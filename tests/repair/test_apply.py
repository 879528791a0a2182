"""`symgraph fix --apply`, with the real Python and the real installers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.environments import Prefix
from tests.repair.scene import report, run
from tests.repair.served import conda_package, wheel


def test_apply_repairs_and_the_saved_commands_undo_it(scene):
    assert not scene.skewed().imports()
    result = run("fix", scene.root, "--apply", "--yes")
    assert (result.exit_code, scene.imports()) == (0, True)
    assert "a new scan confirms it" in result.stdout
    assert result.stderr.index("core==3.0") < result.stderr.index("Running")

    scene.server.sent.clear()
    again = run("fix", scene.root, "--apply", "--yes")
    assert (again.exit_code, scene.server.sent) == (0, [])
    assert "nothing for `fix` to change" in again.stdout
    assert "symgraph fix --log FILE" in again.stdout

    (script,) = Path.home().glob(".local/state/symgraph/undo/*.sh")
    subprocess.run([script], check=True, capture_output=True)
    assert sorted(p.name for p in scene.site.glob("*-info")) == [
        "core-3.0.dist-info",
        "user-1.0.dist-info",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("env", "`symgraph fix env --apply`"),
        ("-- env", "`symgraph fix --apply -- env`"),
        ("env --log -", "`--apply --yes`"),
    ],
)
def test_the_command_that_it_suggests_can_be_run(scene, arguments, expected):
    python = scene.skewed().root / "bin/python"
    log = subprocess.run([python, "-Bc", "import user"], capture_output=True, text=True).stderr
    command = [sys.executable, "-m", "symgraph", "fix", *arguments.split()]
    done = subprocess.run(command, input=log, cwd=scene.root.parent, capture_output=True, text=True)
    assert expected in done.stdout


def test_apply_refuses(scene):
    before = scene.skewed().contents()
    assert "add --yes" in run("fix", scene.root, "--apply").stderr
    scene.site.chmod(0o555)
    assert "is read-only" in run("fix", scene.root, "--apply", "--yes").stderr
    scene.site.chmod(0o755)
    assert scene.contents() == before


def test_apply_refuses_a_system_python(tmp_path, server):
    system = Prefix(tmp_path / "usr")
    shutil.rmtree(system.root / "conda-meta")
    (system.site.parent / "EXTERNALLY-MANAGED").touch()
    result = run("fix", system.root, "--apply", "--yes")
    assert (result.exit_code, "is the system's Python" in result.stderr) == (2, True)


def test_a_failing_installer_is_reported_truthfully(scene):
    scene.skewed()
    (scene.site / "pip").mkdir()
    (scene.site / "pip/__init__.py").write_text("raise SystemExit(7)")
    result = run("fix", scene.root, "--apply", "--yes")
    assert (result.exit_code, "ended with status 7" in result.stderr) == (2, True)
    assert "A command failed" in result.stdout
    assert "1 error" in result.stdout


@pytest.mark.parametrize("answer", ["n", "y"])
def test_on_a_terminal_it_asks(scene, answer):
    scene.skewed()
    (scene.site / "pip").mkdir()
    (scene.site / "pip/__init__.py").touch()
    (scene.site / "pip/__main__.py").touch()  # an installer that succeeds and does nothing
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [sys.executable, "-m", "symgraph", "fix", scene.root, "--apply", "--jobs=0"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    expected = "Nothing was changed" if answer == "n" else "still shows 1 error, against the plan"
    assert (done.returncode, expected in done.stdout + done.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda_solves_applies_and_undoes(tmp_path, server, built):
    def micromamba(verb, *specs):
        channel = ["--override-channels", "-c", f"{server.url}/channel"]
        subprocess.run(["micromamba", verb, "-qy", "-p", prefix, *channel, *specs], check=True)

    prefix = tmp_path / "env"
    for version, symbol in (("1.1w", "stale"), ("1.2", "stale"), ("3.0", "fresh")):
        files = {"lib/libcore.so": built[symbol]["core"]}
        server.add_conda(*conda_package("core", version, files, [f"base {version[0]}.*"]))
    for version in ("1", "3"):
        server.add_conda(*conda_package("base", version, {"share/base": version.encode()}))
    server.add_conda(*conda_package("app", "1.0", {"bin/app": built["stale"]["app"]}, ["core"]))
    micromamba("create", "app")
    (prefix / "conda-meta/pinned").write_text("core !=1.2\n")
    assert subprocess.run([prefix / "bin/app"], capture_output=True).returncode
    records = sorted(prefix.glob("conda-meta/*.json"))

    done = report("fix", prefix, "--apply", "--yes")
    changes = [(action["package"], action["version"]) for action in done["plan"]["actions"]]
    assert changes == [("core", "1.1w"), ("base", "1")]
    assert (done["applied"], done["findings"]) == (True, [])
    subprocess.run([prefix / "bin/app"], check=True)
    subprocess.run(done["plan"]["undo"][0]["command"], check=True, capture_output=True)
    assert sorted(prefix.glob("conda-meta/*.json")) == records


def test_a_release_that_was_built_here_can_be_brought_back(scene):
    scene.core("2.0", "stale")
    scene.install(wheel("core", "3.0", {"core/libcore.so": scene.built["fresh"]["core"]})[1])
    scene.install(scene.user("1.0", "stale"))
    plan = scene.plan()
    assert plan["actions"][0]["command"][-3:] == ["--only-binary", ":all:", "core==2.0"]
    assert plan["undo"][0]["command"][-2:] == ["--no-deps", "core==3.0"]
    assert plan["problems"] == [
        "No index has a build of core 3.0 for this machine, so an undo may not bring it back"
    ]


def test_apply_refuses_a_read_only_folder_outside_the_environment(scene, tmp_path):
    scene.install(scene.user("1.0", "stale"))
    (scene.site / "user/_e.so").write_bytes(b"\x7fELF")
    scene.install(scene.core("2.0", "stale"))
    shared = tmp_path / "shared"
    scene.site.rename(shared)
    scene.site.mkdir()
    shared.chmod(0o555)
    result = run("fix", scene.root, "--apply", "--yes", f"-ePYTHONPATH={shared}")
    shared.chmod(0o755)
    assert (result.exit_code, f"{shared}: is read-only" in result.stderr) == (2, True)
    assert "Running" not in result.stderr
