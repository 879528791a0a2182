"""Each command names its environment, and uses the tool that made it."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from symgraph.installers.commands import Commands
from symgraph.installers.shell import shell_line, variable_line
from symgraph.model import action
from symgraph.model.options import Options
from symgraph.model.package import Package
from symgraph.simulate.opening import open_world
from tests.environments import Prefix, distribution

CORE = Package("core", "1.0", "pip")
ZLIB = Package("zlib", "1.2", "conda")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Machine:
    """A conda prefix, environments made from it, and the programs on PATH."""

    def __init__(self, top, template):
        self.top = top
        self.base = top / "base"
        shutil.copytree(template, self.base, symlinks=True)
        self.variables = {"PATH": str(top / "bin"), "HOME": str(top / "home")}

    def has(self, *programs):
        for name in programs:
            write(self.top / "bin" / name).chmod(0o755)

    def venv(self, name="env", settings=""):
        root = self.top / name
        write(root / "pyvenv.cfg", f"home = {self.base}/bin\n{settings}")
        (root / "bin").mkdir()
        (root / "bin/python3").symlink_to(self.base / "bin/python3")
        return root

    def conda(self, name, version, prefix=None, **fields):
        record = {"name": name, "version": version, "build": "h0", **fields}
        write((prefix or self.base) / f"conda-meta/{name}-{version}-h0.json", json.dumps(record))

    def says(self, prefix, proposed, **options):
        """The command with TOP for the temporary folder, then the caveats."""
        options = Options(variables=self.variables, cache=False, jobs=0, **options)
        with open_world([str(prefix)], options) as world:
            commands = Commands(world.environment, self.variables)
            done = commands.complete(proposed)
            caveats = [f"[{caveat.kind} {caveat.detail}]" for caveat in done.caveats]
            words = filter(None, [commands.line(done), *caveats])
            return " ".join(words).replace(str(self.top), "TOP")


def site(prefix):
    return prefix / "lib/python3.12/site-packages"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Prefix(tmp_path_factory.mktemp("template")).root


@pytest.fixture
def machine(tmp_path, template):
    return Machine(tmp_path, template)


@pytest.mark.parametrize("tool", ["conda", "mamba", "micromamba"])
def test_conda_gets_its_tool_its_prefix_and_its_channel_without_secrets(machine, tool):
    machine.has("conda", "mamba", "micromamba")
    write(machine.base / "conda-meta/history", f"# cmd: /gone/{tool} create -p x\n")
    machine.conda("zlib", "1.2", url="https://me:secret@a.example/t/token/main/linux-64/z.conda")
    assert machine.says(machine.base, action.reinstall(ZLIB)) == (
        f"{tool} install -y -p TOP/base -c https://a.example/main "
        "--force-reinstall --no-deps zlib=1.2=h0"
    )


def test_pip_is_not_told_to_replace_what_conda_installed(machine):
    machine.conda("zlib", "1.2")
    machine.conda("png", "1", depends=["zlib <1.3"])
    assert machine.says(machine.base, action.install("zlib", "pip", ">=1.3")) == (
        "conda install -y -p TOP/base 'zlib >=1.3' [breaks-pin zlib <1.3]"
    )
    assert "breaks" not in machine.says(machine.base, action.install("zlib", "pip", ">1.2"))


def test_a_venv_may_have_no_pip(machine):
    env, remove = machine.venv(), action.remove(CORE)
    distribution(site(env), "core", "1.0")
    assert machine.says(env, remove) == "[no-installer TOP/env]"
    machine.has("uv")
    assert machine.says(env, remove) == "uv pip uninstall --python TOP/env/bin/python3 core"
    distribution(site(machine.base), "pip", "24.0")
    assert machine.says(env, remove) == (
        "TOP/base/bin/python3 -m pip --python TOP/env/bin/python3 uninstall -y core"
    )
    (site(env) / "pip").mkdir()
    assert machine.says(env, remove) == "TOP/env/bin/python3 -m pip uninstall -y core"


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://u:secret@a.example/c.whl?key=1"}, "'core @ https://a.example/c.whl'"),
        ({"url": "file:///my%20src", "dir_info": {"editable": True}}, "--editable '/my src'"),
        (
            {"url": "ssh://git@a.example/c", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "'core @ git+ssh://git@a.example/c@abc'",
        ),
    ],
)
def test_a_package_from_elsewhere_is_never_fetched_by_name(machine, origin, source):
    machine.has("pip")
    env = machine.venv()
    write(distribution(site(env), "core", "1.0") / "direct_url.json", json.dumps(origin))
    assert machine.says(env, action.reinstall(CORE)).endswith(f"--no-cache-dir {source}")
    assert machine.says(env, action.upgrade(CORE)).startswith("[other-source ")


def test_a_local_label_means_another_index(machine):
    machine.has("pip")
    env = machine.venv()
    for name in ("torch", "core"):
        distribution(site(env), name, "2.1+cu118")
    assert machine.says(env, action.install("torch", "pip", "==2.2")).endswith(
        "install --index-url https://download.pytorch.org/whl/cu118 torch==2.2"
    )
    assert machine.says(env, action.install("core", "pip", ">2")) == "[other-source +cu118]"


@pytest.mark.parametrize("name", ["--pre", "../x", "x.whl", "a b", "https://a.example", "$(x)"])
def test_a_hostile_name_gets_no_command(machine, name):
    machine.has("pip")
    assert machine.says(machine.venv(), action.install(name, "pip")) == f"[bad-name {name}]"


@pytest.mark.parametrize(
    ("tool", "add"),
    [
        ("uv", "uv add --project TOP/app"),
        ("poetry", "env VIRTUAL_ENV=TOP/app/.venv poetry -C TOP/app add"),
    ],
)
def test_a_locked_project_is_changed_and_a_stray_package_is_not_added(machine, tool, add):
    machine.has("pip")
    env = machine.venv("app/.venv")
    needs = '[{name = "core"}]' if tool == "uv" else '{core = "*"}'
    lock = f'[[package]]\nname = "core"\n[[package]]\nname = "user"\ndependencies = {needs}\n'
    write(env.parent / f"{tool}.lock", lock)
    for name in ("core", "stray"):
        distribution(site(env), name, "1.0")
    assert machine.says(env, action.install("core", "pip", "<1")) == (
        f"{add} 'core<1' [changes-project TOP/app]"
    )
    assert machine.says(env, action.remove(CORE)) == "[locked TOP/app]"
    assert machine.says(env, action.remove(replace(CORE, name="stray"))).startswith("pip --python")


def test_pixi(machine):
    env = machine.top / "app/.pixi/envs/test"
    shutil.copytree(machine.base, env, symlinks=True)
    machine.conda("zlib", "1.2", env)
    assert machine.says(env, action.reinstall(ZLIB)) == (
        "pixi reinstall --manifest-path TOP/app --environment=test zlib"
    )
    assert "add --manifest-path TOP/app --pypi core" in machine.says(
        env, action.install("core", "pip")
    )


def test_a_copy_in_the_users_site_folder_is_changed_there(machine):
    (site(machine.base) / "pip").mkdir(exist_ok=True)
    distribution(site(machine.top / "home/.local"), "core", "1.0")
    assert "--user core==1.0" in machine.says(machine.base, action.reinstall(CORE))


def test_the_systems_files_are_left_to_the_system(machine):
    root = machine.top / "root"
    shutil.copytree(machine.base, root / "usr", symlinks=True)
    shutil.rmtree(root / "usr/conda-meta")
    write(root / "etc/os-release", "ID=ubuntu\nID_LIKE=debian\n")
    record = distribution(root / "usr/lib/python3/dist-packages", "core", "1.0")
    write(root / "var/lib/dpkg/info/python3-core.list", f"/{record.relative_to(root)}\n")
    assert machine.says(root / "usr", action.reinstall(CORE), sysroot=str(root)) == (
        "sh -c 'apt-get update && apt-get install -y --reinstall python3-core' "
        "[needs-root ] [inside-root TOP/root]"
    )
    said = machine.says(root / "usr", action.upgrade(CORE), sysroot=str(root))
    assert said.startswith("[system-python")


@pytest.mark.parametrize(
    ("system", "command"),
    [
        ("ID=debian", "sh -c 'apt-get update && apt-get install -y libgl1'"),
        ('ID="rocky"\nID_LIKE="rhel centos"', "dnf install -y 'libGL.so.1()(64bit)'"),
        ("ID=alpine", "apk add so:libGL.so.1"),
    ],
)
def test_host_libraries_by_the_scanned_distribution(machine, system, command):
    root = write(machine.top / "root/etc/os-release", system).parent.parent
    said = machine.says(machine.base, action.host_install("libGL.so.1", "-x"), sysroot=str(root))
    assert said == f"{command} [needs-root ] [inside-root TOP/root] [unknown-library -x]"


def test_r(machine):
    write(machine.base / "bin/Rscript")
    proposed = action.reinstall(Package("stringi", "1.8", "R"), '/r "libs/stringi/libs/stringi.so')
    assert machine.says(machine.base, proposed).startswith(
        r"""conda run -p TOP/base Rscript -e 'install.packages("stringi", lib="/r \"libs", """
    )


def test_quoting():
    words = ["a b", "x>=1", "$(id)", "it's"]
    line = shell_line(["printf", "%s\\n", *words], "linux")
    assert subprocess.check_output(line, shell=True, text=True).splitlines() == words
    assert shell_line([r"C:\a b\python.exe", "x>=1"], "win32") == r'"C:\a b\python.exe" x^>=1'
    drop = action.unset_variable("PYTHONPATH", "/bad")
    assert variable_line(drop, "linux", "/a b:/bad/") == "export 'PYTHONPATH=/a b'"
    assert variable_line(drop, "linux", "/bad") == "unset PYTHONPATH"
    assert variable_line(drop, "win32", "/bad") == "set PYTHONPATH="


def test_the_host_is_not_asked_for_a_part_of_what_conda_installed(machine):
    root = write(machine.top / "root/etc/os-release", "ID=alpine").parent.parent
    write(machine.base / "lib/libQt6Core.so.6")
    wanted = action.host_install("libQt6Charts.so.6", "libQt5Core.so.5")
    said = machine.says(machine.base, wanted, sysroot=str(root))
    assert said.startswith("apk add so:libQt5Core.so.5 [")


def test_one_preload_is_taken_from_a_list_with_spaces():
    step = action.unset_variable("LD_PRELOAD", "/b/bad.so")
    line = variable_line(step, "linux", "/a/mine.so /b/bad.so")
    assert line == "export LD_PRELOAD=/a/mine.so"
