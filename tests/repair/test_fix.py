"""`symgraph fix` against an index on loopback, with the real Python and the real installers."""

import io
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

import symgraph
from symgraph.cli import main
from symgraph.repair.indexes.client import Client
from tests.environments import Prefix
from tests.repair.served import conda_package, wheel
from tests.toolchain import library, program

SCHEMA = json.loads((Path(symgraph.__file__).parent / "report/schema.json").read_text())
PADDING = random.Random(0).randbytes(300_000)
EXTENSION = """
    static struct { long head[5]; char *name, *doc; long size, rest[5]; }
    module = {{1}, "_e", 0, -1};
    void *PyModule_Create2(void *, int);
    void *PyInit__e(void) { %s(); return PyModule_Create2(&module, 1013); }
"""


def run(*arguments):
    """With the shell's variables, which lead the installers to the server."""
    arguments = [*map(str, arguments), "--jobs=0"]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def report(*arguments):
    return json.loads(run(*arguments, "--format=json").stdout)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """libcore has `stale` until it gets `fresh` in its place. There is a user of each."""
    folder, files = tmp_path_factory.mktemp("built"), {}
    for symbol in ("stale", "fresh"):
        core = library(folder / symbol / "libcore.so", f"int {symbol}(void) {{ return 0; }}")
        user = library(
            folder / symbol / "_e.so", EXTENSION % symbol, needs=[core], rpath="$ORIGIN/../core"
        )
        app = program(
            folder / symbol / "app",
            f"main() {{ {symbol}(); }}",
            "-Wl,-z,now",
            needs=[core],
            rpath="$ORIGIN/../lib",
        )
        files[symbol] = {"core": core, "user": user, "app": app}
    return {symbol: {n: p.read_bytes() for n, p in each.items()} for symbol, each in files.items()}


class Scene:
    """A virtual environment without pip, and what the index has for it."""

    def __init__(self, root, server, built):
        self.root, self.server, self._built = root, server, built
        venv.create(root, symlinks=True)
        self.site = next(root.glob("lib/python*/site-packages"))

    def core(self, version, symbol, requires=(), **options):
        files = {"core/__init__.py": "", "core/libcore.so": self._built[symbol]["core"]}
        return self.publish("core", version, files | {"core/data": PADDING}, requires, **options)

    def user(self, version, symbol, requires=("core",), **options):
        files = {"user/__init__.py": "from . import _e", "user/_e.so": self._built[symbol]["user"]}
        return self.publish("user", version, files, requires, **options)

    def publish(self, name, version, files, requires=(), tags="py3-none-any", **fields):
        filename, content = wheel(name, version, files, requires, tags)
        self.server.add_wheel(filename, content, **fields)
        return content

    def install(self, *wheels, site=None):
        for content in wheels:
            zipfile.ZipFile(io.BytesIO(content)).extractall(site or self.site)

    def skewed(self):
        """user 1.0 needs what core lost in 3.0."""
        for version in ("1.0", "2.0"):
            self.core(version, "stale")
        self.install(self.core("3.0", "fresh"), self.user("1.0", "stale"))
        return self

    def plan(self, *options):
        found = report("fix", self.root, *options)
        jsonschema.validate(found, SCHEMA)
        return found["plan"]

    def changes(self, *options):
        return [(a["kind"], a["package"], a["version"]) for a in self.plan(*options)["actions"]]

    def imports(self, module="user"):
        command = [self.root / "bin/python", "-B", "-c", f"import {module}"]
        return subprocess.run(command, capture_output=True).returncode == 0

    def contents(self):
        return {path: path.read_bytes() for path in self.site.rglob("*") if path.is_file()}


@pytest.fixture
def scene(tmp_path, server, built):
    return Scene(tmp_path / "env", server, built)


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

    (script,) = Path.home().glob(".local/state/symgraph/undo/*.sh")
    subprocess.run([script], check=True, capture_output=True)
    assert sorted(p.name for p in scene.site.glob("*-info")) == [
        "core-3.0.dist-info",
        "user-1.0.dist-info",
    ]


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
    assert [(a["kind"], a["package"]) for a in plan["undo"]] == [
        ("remove", "helper"),
        ("install", "user"),
    ]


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
    assert scene.changes("--load", "core") == []
    assert scene.changes("--load", "user") == [("install", "core", "2.0")]
    log = subprocess.run([scene.root / "bin/python", "-Bc", "import user"], capture_output=True)
    (tmp_path / "log").write_bytes(log.stderr)
    plan = report("fix", "--log", tmp_path / "log")["plan"]
    assert [action["version"] for action in plan["actions"]] == ["2.0"]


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


def test_a_copy_in_the_users_folder_is_removed_and_put_back_there(tmp_path, server, built):
    env, own = Prefix(tmp_path / "env"), Path.home() / ".local/lib/python3.12/site-packages"
    for site, version, symbol in ((env.site, "1.0", "fresh"), (own, "2.0", "stale")):
        files = {"user/__init__.py": "from . import _e", "user/_e.so": built[symbol]["user"]}
        files["core/libcore.so"] = built["fresh"]["core"]
        zipfile.ZipFile(io.BytesIO(wheel("user", version, files)[1])).extractall(site)
    plan = report("fix", env.root, "--offline")["plan"]
    assert [(action["kind"], action["version"]) for action in plan["actions"]] == [
        ("remove", "2.0")
    ]
    assert plan["undo"][0]["command"][-2:] == ["--user", "user==2.0"]


def test_pip_over_a_part_of_another_release_is_mended_though_it_only_warns(scene, built):
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    files = {"user/__init__.py": "", f"user/_e{suffix}": built["stale"]["user"]}
    older = files | {f"user/more/_e{suffix}": built["stale"]["user"]}
    scene.install(scene.core("2.0", "stale"), scene.publish("user", "1.0", older))
    files[f"user/_e{suffix}"] += b"\0"
    scene.install(scene.publish("fork", "2.0", files))
    assert scene.changes() == [("remove", "fork", "2.0"), ("install", "user", "1.0")]


def test_a_login_is_used_and_never_shown(scene, monkeypatch):
    scene.skewed().server.login = "me:secret"
    for password, expected in (("secret", "core==2.0"), ("secreT", "Check your login")):
        url = scene.server.url.replace("://", f"://me:{password}@")
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/simple")
        said = run("fix", scene.root, "-v").output + json.dumps(scene.plan())
        assert expected in said
        assert password not in said


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("closed", "cannot be reached"),
        ("hangs", "did not answer in 0.2 s"),
        ("trickles", "is too slow to use"),
        ("fails", "answered with HTTP status 503"),
        ("garbage", "gave no valid list of releases"),
        ("cut short", "gave a broken or incomplete answer"),
        ("wrong hash", "does not have the hash that its index gives"),
        ("escapes", "has a path that leads out of it"),
        ("ctrl-c", "The search was interrupted"),
    ],
)
def test_trouble_gives_a_message_the_offline_advice_and_no_change(
    scene, monkeypatch, trouble, message
):
    scene.install(scene.core("3.0", "fresh"), scene.user("1.0", "stale"))
    server, before = scene.server, scene.contents()
    if trouble == "escapes":
        scene.publish("core", "2.0", {"../../escaped": ""})
    else:
        scene.core(
            "2.0", "stale", **({"hashes": {"sha256": "0"}} if trouble == "wrong hash" else {})
        )
    server.hangs, server.is_cut_short = trouble == "hangs", trouble == "cut short"
    server.status = 503 if trouble == "fails" else None
    monkeypatch.setenv("PIP_TIMEOUT", "0.2" if trouble in ("hangs", "trickles") else "30")
    server.trickles = trouble == "trickles"
    if trouble == "garbage":
        server.files["/simple/core/"] = b"[1"
    if trouble == "ctrl-c":
        monkeypatch.setattr(Client, "chunks", _interrupt)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if trouble == "closed":
            monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/simple")
        result = run("fix", scene.root, "--apply", "--yes")
    assert result.exit_code == (130 if trouble == "ctrl-c" else 1)
    assert message in " ".join(result.stdout.split())
    assert "fix: rebuild user" in result.stdout
    assert scene.contents() == before


def _interrupt(*_):
    raise KeyboardInterrupt


def test_without_ranges_whole_files_are_fetched(scene):
    scene.skewed().server.has_ranges = False
    plan = scene.plan()
    assert plan["proven"]
    assert "serves no ranges" in plan["problems"][0]


def test_a_second_run_takes_releases_from_the_cache_unless_they_are_damaged(scene, tmp_path):
    def fetched():
        scene.server.sent.clear()
        assert "core==2.0" in run("fix", scene.root).stdout
        return [path for path, _ in scene.server.sent if path.endswith(".whl")]

    scene.skewed()
    assert fetched()
    assert not fetched()
    next(tmp_path.glob("cache/**/core-2.0*.whl")).write_bytes(b"damaged")
    assert fetched()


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


@pytest.mark.parametrize("trouble", [None, "fails", "garbage", "wrong hash"])
def test_a_private_channel_and_its_failures(tmp_path, server, built, trouble):
    env, channel = Prefix(tmp_path / "env"), "/t/token/channel"
    (env.lib / "libcore.so").write_bytes(built["fresh"]["core"])
    (env.root / "bin/app").write_bytes(built["stale"]["app"])
    record = env.conda("core", "3.0", env.lib / "libcore.so")
    url = {"url": f"{server.url}/channel/linux-64/core-3.0-0.tar.bz2"}
    record.write_text(json.dumps(json.loads(record.read_text()) | url))
    env.conda("app", "1.0", env.root / "bin/app", depends=["core <3"])
    (env.root / ".condarc").write_text(
        f"channels: ['{server.url}{channel}']".replace("//", "//me:pw@")
    )
    server.add_conda(
        *conda_package("core", "2.0", {"lib/libcore.so": built["stale"]["core"]}), channel
    )
    server.login, server.status = "me:pw", 500 if trouble == "fails" else None
    if trouble in ("garbage", "wrong hash"):
        name = "repodata.json" if trouble == "garbage" else "core-2.0-0.tar.bz2"
        server.files[f"{channel}/linux-64/{name}"] = b"<html>"
    found = report("fix", env.root)
    plan = found["plan"]
    assert not [secret for secret in ("token", "pw@") if secret in json.dumps(found)]
    assert (plan["proven"], len(plan["problems"])) == (not trouble, bool(trouble))
    assert [action["command"][-2:] for action in plan["actions"]] == (
        [] if trouble else [["--no-deps", "core=2.0=0"]]
    )


def test_a_host_library_gets_a_command_and_simulated_ways_round_it(tmp_path, server):
    env = Prefix(tmp_path / "env")
    zbar = library(tmp_path / "libzbar.so.0")
    module = env.extension("cv2._e", needs=[zbar])
    env.pip("opencv_python", "4.0", module, env.module("cv2/__init__.py", "from . import _e"))
    (env.root / ".condarc").write_text(f"channels: ['{server.url}/channel']")
    server.add_conda(*conda_package("zbar", "1", {"lib/libzbar.so.0": zbar.read_bytes()}))
    server.add_wheel(*wheel("opencv-python-headless", "4.0", {"cv2/__init__.py": ""}))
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
    found = report("fix", env.root)
    assert "libcorecharts" in found["findings"][0]["message"]
    assert [action["version"] for action in found["plan"]["actions"]] == ["2.0"]
