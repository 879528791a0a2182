"""`fix --apply` is killed at random moments. SYMGRAPH_KILLS sets how many, for a longer trial."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.commands.fix.scene import contents, run
from tests.served import conda_package

KILLS = int(os.environ.get("SYMGRAPH_KILLS", "4"))
VICTIMS = ("all", "installer", "terminate", "symgraph")


def many(folder, version):
    return {f"{folder}/d{n % 9}/{version}-{n}": b"%d" % n for n in range(400)}


def with_pip(scene):
    for version, symbol in (("2.0", "stale"), ("3.0", "fresh")):
        files = {"core/__init__.py": "", "core/libcore.so": scene.built[symbol]["core"]}
        content = scene.publish("core", version, files | many("core", version))
    scene.install(content, scene.user("1.0", "stale"))
    return scene.root, scene.site / "core/libcore.so"


def with_micromamba(scene):
    prefix, server, built = scene.root.with_name("conda"), scene.server, scene.built
    for version, symbol in (("2.0", "stale"), ("3.0", "fresh")):
        files = {"lib/libcore.so": built[symbol]["core"]} | many("share", version)
        server.add_conda(*conda_package("core", version, files))
    server.add_conda(*conda_package("app", "1.0", {"bin/app": built["stale"]["app"]}, ["core"]))
    channel = ["--override-channels", "-c", f"{server.url}/channel"]
    subprocess.run(["micromamba", "create", "-qy", "-p", prefix, *channel, "app"], check=True)
    (prefix / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    return prefix, prefix / "lib/libcore.so"


def descendants(pid):
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                yield from (child, *descendants(child))


def kill_during_apply(prefix, library, victim, is_early, delay):
    """The delay is from the start of the saving, or from the installer's first change."""
    command = [sys.executable, "-m", "symgraph", "fix", prefix, "--apply", "--yes", "--jobs=0"]
    log, inode = prefix.with_name("log"), library.stat().st_ino

    def has_begun():
        if is_early:
            return b"Saving" in log.read_bytes()
        with suppress(FileNotFoundError):
            return library.stat().st_ino != inode
        return True

    with log.open("wb") as said, subprocess.Popen(command, stdout=said, stderr=said) as process:
        while process.poll() is None and not has_begun():
            time.sleep(0.001)
        assert has_begun(), log.read_text()
        time.sleep(delay)
        children = [*descendants(process.pid)]
        if victim != "installer":
            process.send_signal(signal.SIGTERM if victim == "terminate" else signal.SIGKILL)
        for pid in {"all": children, "installer": children[:1]}.get(victim, ()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def without_what_varies(files):
    """Two installs differ in conda's history, and in the time that bytecode holds."""
    varies = [path for path in files if path.name == "history" or path.suffix == ".pyc"]
    return files | dict.fromkeys(varies)


@pytest.mark.parametrize("build", [with_pip, with_micromamba])
def test_the_environment_is_the_old_one_or_wholly_the_new_one(scene, build):
    if build is with_micromamba and not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    prefix, library = build(scene)
    old, chance, ends = contents(prefix), random.Random(25), []
    assert run("fix", prefix, "--apply", "--yes").exit_code == 0
    new = without_what_varies(contents(prefix))
    assert run("fix", prefix, "--undo", "--yes").exit_code == 0
    for number in range(KILLS):
        victim, is_early = VICTIMS[number % 4], number >= 4 and chance.random() < 0.3
        delay = (
            chance.uniform(0, 1) if is_early else chance.choice([0.02, 0.02, 0.5]) * chance.random()
        )
        kill_during_apply(prefix, library, victim, is_early, delay)
        if "--undo" in run("scan", prefix).stderr:
            assert victim in ("all", "symgraph")
            ends.append("recovered")
        elif contents(prefix) != old:
            assert without_what_varies(contents(prefix)) == new
            ends.append("new")
        else:
            ends.append("old")
            continue
        assert run("fix", prefix, "--undo", "--yes").exit_code == 0
        assert contents(prefix) == old
    print({end: ends.count(end) for end in set(ends)})
    assert "recovered" in ends
