"""The plans of `symgraph fix` for a conda prefix."""

import json
import shutil

from tests.commands.fix.scene import report
from tests.environments import Prefix
from tests.served import conda_package, wheel
from tests.toolchain import library


def test_a_host_library_gets_a_command_and_simulated_ways_round_it(tmp_path, server):
    env = Prefix(tmp_path / "env")
    zbar = library(tmp_path / "libzbar.so.0")
    module = env.extension("cv2._e", needs=[zbar])
    env.pip("opencv_python", "4.0", module, env.module("cv2/__init__.py", "from . import _e"))
    (env.root / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    server.add_conda(*conda_package("zbar", "1", {"lib/libzbar.so.0": zbar.read_bytes()}))
    plain = Prefix(tmp_path / "plain").extension("cv2._e").read_bytes()
    server.add_wheel(
        *wheel(
            "opencv-python-headless", "4.0", {"cv2/__init__.py": "", f"cv2/{module.name}": plain}
        )
    )
    root = tmp_path / "root"
    (root / "etc").mkdir(parents=True)
    (root / "etc/os-release").write_text("ID=debian")
    for name in ("libc.so.6", "ld-linux-x86-64.so.2"):
        for folder in ("lib/x86_64-linux-gnu", "lib64"):
            (root / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(f"/lib/x86_64-linux-gnu/{name}", root / folder)
    plan = report("fix", env.root, "--sysroot", root)["plan"]
    assert [action["command"][-1].split()[-1] for action in plan["actions"]] == ["libzbar0"]
    assert not plan["proven"]
    assert [(a.get("option", 0), a["kind"], a["package"]) for a in plan["alternatives"]] == [
        (0, "install", "zbar"),
        (1, "remove", "opencv_python"),
        (1, "install", "opencv-python-headless"),
    ]


def test_the_owner_of_a_shared_file_is_reinstalled_when_the_other_is_replaced(
    tmp_path, server, built
):
    env = Prefix(tmp_path / "env")
    core, app = env.lib / "libcore.so", env.root / "bin/app"
    app.write_bytes(built["fresh"]["app"])
    for name, version, symbol in (("core", "3.0", "fresh"), ("core-ng", "1.0", "stale")):
        core.write_bytes(built[symbol]["core"])
        env.conda(name, version, core)
    env.conda("app", "1.0", app, depends=["core-ng >=3"])
    (env.root / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    server.add_conda(*conda_package("core", "3.0", {"lib/libcore.so": built["fresh"]["core"]}))
    server.add_conda(*conda_package("core-ng", "1.0", {}))
    server.add_conda(*conda_package("core-ng", "3.0", {}, ["core ==3.0"]))
    actions = report("fix", env.root)["plan"]["actions"]
    assert sorted((a["package"], a["version"]) for a in actions) == [
        ("core", "3.0"),
        ("core-ng", "3.0"),
    ]


def test_an_optional_module_that_never_loaded_does_not_block_the_fix(tmp_path, server, built):
    env = Prefix(tmp_path / "env")
    core, app = env.lib / "libcore.so", env.root / "bin/app"
    core.write_bytes(built["fresh"]["core"])
    app.write_bytes(built["stale"]["app"])
    optional = env.extension("app._charts", needs=[library(tmp_path / "libcorecharts.so")])
    files = (app, optional, env.extension("app._plain"), env.module("app/__init__.py"))
    env.conda("core", "3.0", core)
    env.conda("app", "1.0", *files, depends=["core <3"])
    (env.root / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    server.add_conda(*conda_package("core", "2.0", {"lib/libcore.so": built["stale"]["core"]}))
    server.add_conda(*conda_package("core", "3.0", {}))
    found = report("fix", env.root)
    assert "libcorecharts" in found["findings"][0]["message"]
    assert [action["version"] for action in found["plan"]["actions"]] == ["2.0"]


def with_dead_link(root, server, built, depends=()):
    """app uses libcore.so, which is a link of `face` to a library of the absent `engine`."""
    env = Prefix(root)
    (env.root / "bin/app").write_bytes(built["stale"]["app"])
    (env.lib / "libengine.so").touch()
    (env.lib / "libcore.so").symlink_to("libengine.so")
    record = env.conda("app", "1.0", env.root / "bin/app", depends=["face"])
    env.conda("face", "1.0", env.lib / "libcore.so", depends=depends)
    (env.lib / "libengine.so").unlink()
    record.write_text(json.dumps(json.loads(record.read_text()) | {"build": "0"}))
    server.add_conda(*conda_package("app", "1.0", {"bin/app": built["stale"]["app"]}, ["face"]))
    (env.root / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    return env


def test_the_package_that_a_dead_link_leads_to_is_added(tmp_path, server, built):
    env = with_dead_link(tmp_path / "env", server, built, ["engine"])
    files = {"lib/libengine.so": built["stale"]["core"]}
    server.add_conda(*conda_package("engine", "1.0", files, suffix=".conda"))
    plan = report("fix", env.root)["plan"]
    assert [(action["package"], action["version"]) for action in plan["actions"]] == [
        ("engine", "1.0")
    ]


def test_a_release_is_left_alone_if_what_it_brings_along_is_the_fix(tmp_path, server, built):
    env = with_dead_link(tmp_path / "env", server, built)
    server.add_conda(*conda_package("engine", "1", {"lib/libengine.so": built["stale"]["core"]}))
    server.add_conda(*conda_package("app", "2.0", {"bin/app": built["stale"]["app"]}, ["engine"]))
    plan = report("fix", env.root)["plan"]
    assert [action["package"] for action in plan["actions"]] == ["engine"]


def test_builds_for_another_python_or_a_newer_host_are_not_tried(tmp_path, server, built):
    env = with_dead_link(tmp_path / "env", server, built)
    env.conda("python", "3.12.1")
    for version, need in (("2.0", "python >=3.13"), ("3.0", "__glibc >=99")):
        server.add_conda(*conda_package("app", version, {"bin/app": b""}, [need]))
    trials = report("fix", env.root)["plan"]["trials"]
    assert [t["action"]["version"] for t in trials if t["action"]["package"] == "app"] == []
