"""Images are made here with tarfile. checks/images.py has those of real tools, and real imports."""

import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

import symgraph
from symgraph.environment.archives import unpack
from symgraph.environment.images.reading import read_image
from symgraph.environment.images.storage import Storage
from tests.environments import Prefix, report, run
from tests.images import as_json, errors, link, oci, saved, tar, write, zstd
from tests.toolchain import library

SITE = "/opt/env/lib/python3.12/site-packages"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Nothing is left behind, however a command ends."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(folder.glob("symgraph-*"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A system whose `import viewer` works. It needs a libz.so.1, which this machine has too."""
    root = tmp_path_factory.mktemp("root")
    env = Prefix(root / "opt/env")
    libz = library(root / "usr/lib/libz.so.1")
    env.pip("viewer", "1.0", env.extension("viewer", needs=[libz]))
    for word in subprocess.check_output(["ldd", env.python], text=True).split():
        if word.startswith("/") and not word.startswith(str(root)):
            (root / word[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(word, root / word[1:])
    (root / "etc").mkdir()
    (root / "etc/os-release").write_text("ID=debian\n")
    return root


@pytest.fixture(scope="module")
def base(root):
    return subprocess.check_output(["tar", "-C", root, "-c", "."])


@pytest.fixture(scope="module")
def broken(root, tmp_path_factory):
    copy = shutil.copytree(root, tmp_path_factory.mktemp("broken") / "root", symlinks=True)
    (copy / "usr/lib/libz.so.1").unlink()
    return copy


def disk(*layers):
    (folder := Path("stored").absolute()).mkdir()
    return read_image(write(saved(*map(tar, layers))), Storage(folder)).filesystem


LACKS_LIBZ = [("missing-library", f"{SITE}/viewer.abi3.so")]
NO_LIBZ = tar({"usr/lib/.wh.libz.so.1": b""})


@pytest.mark.parametrize(
    ("layout", "compress"), [(saved, bytes), (oci, gzip.compress), (oci, zstd)]
)
def test_a_library_deleted_in_a_later_layer_is_missing(base, layout, compress):
    assert errors("scan", write(layout(compress(base)))) == []
    assert errors("scan", write(layout(compress(base), compress(NO_LIBZ)))) == LACKS_LIBZ


def test_an_oci_folder_and_an_exported_root(base):
    for name, data in oci(base, NO_LIBZ).items():
        Path("oci", name).parent.mkdir(parents=True, exist_ok=True)
        Path("oci", name).write_bytes(data)
    assert errors("scan", "oci") == LACKS_LIBZ
    Path("root.tar").write_bytes(base)
    assert report("scan", "root.tar")["environments"] == ["/opt/env"]


def test_a_compressed_archive_through_a_pipe_gives_a_dockerfile_line(base):
    packed = gzip.compress(tar(saved(base, NO_LIBZ)), 1)
    command = [sys.executable, "-m", "symgraph", "scan", "-", "-j0"]
    source = {**os.environ, "PYTHONPATH": str(Path(symgraph.__file__).parents[1])}
    done = subprocess.run(command, input=packed, capture_output=True, env=source)
    assert b"`RUN apt-get update && apt-get install -y zlib1g`" in done.stdout
    assert b"Checked /opt/env in standard input" in done.stdout


def test_variables_are_the_images_and_not_the_shells(base, root):
    moved = tar({"extra/libz.so.1": (root / "usr/lib/libz.so.1").read_bytes()})
    with_variable = write(saved(base, NO_LIBZ, moved, Env=["LD_LIBRARY_PATH=/extra"]), "with.tar")
    assert errors("scan", with_variable) == []
    image = write(saved(base, NO_LIBZ, moved))
    assert errors("scan", image, "-e", "LD_LIBRARY_PATH=/extra") == []
    with pytest.MonkeyPatch.context() as shell:
        shell.setenv("LD_LIBRARY_PATH", "/extra")
        result = symgraph.scan(image, jobs=0)
    assert len(result.errors) == 1
    assert f"{SITE}/viewer.abi3.so" in result.graph


def test_the_other_commands_take_an_image(base):
    sound, image = write(saved(base), "sound.tar"), write(saved(base, NO_LIBZ))
    assert errors("load", "viewer", "-p", image) == LACKS_LIBZ
    assert errors("tree", f"{SITE}/viewer.abi3.so", "--sysroot", image) == LACKS_LIBZ
    assert errors("why", "libz.so.1", "--sysroot", image) == LACKS_LIBZ
    assert errors("diff", sound, image) == LACKS_LIBZ
    assert errors("fix", image, "--offline") == LACKS_LIBZ
    assert "/usr/lib/libz.so.1" in run("graph", sound, "--format", "dot").stdout
    Path("log").write_text("ImportError: libz.so.1: cannot open shared object file: No such file")
    assert errors("explain", "log", "--sysroot", image) == LACKS_LIBZ
    assert "is of another system" in run("fix", image, "--apply", "-y").stderr


def test_a_command_that_takes_one_environment_names_the_rest_of_the_image(base, root):
    second = tar(
        {"opt/other/conda-meta": None, "app/tool": (root / "usr/lib/libz.so.1").read_bytes()}
    )
    image = write(saved(base, second, Env=["PATH=/opt/env/bin"], WorkingDir="/app"))

    def unchecked(*arguments):
        return [each["path"] for each in report(*arguments)["unchecked"]]

    assert unchecked("diff", image, image) == ["/app", "/opt/other"]
    assert unchecked("fix", image, "--offline") == ["/app", "/opt/other"]
    assert unchecked("why", "libz.so.1", "--sysroot", image, "-p", "/opt/env") == []
    assert unchecked("scan", image) == ["/usr"]


@pytest.mark.parametrize("name", ["opt/empty/conda-meta/history", "app/libc.so"])
def test_a_part_with_no_binaries_does_not_stop_the_scan_of_an_image(base, name):
    part = tar({name: b"/* GNU ld script */ GROUP ( libc.so.6 )"})
    assert errors("scan", write(saved(base, NO_LIBZ, part, WorkingDir="/app"))) == LACKS_LIBZ


def test_a_zip_on_the_image_that_it_will_run_on(base, root):
    Path("target").mkdir()
    shutil.copy(f"{root}{SITE}/viewer.abi3.so", "target")
    bundle = shutil.make_archive("function", "zip", "target")
    assert errors("scan", bundle, "--sysroot", write(saved(base))) == []
    found = errors("scan", bundle, "--sysroot", write(saved(base, NO_LIBZ)))
    assert found == [("missing-library", f"{bundle}/viewer.abi3.so")]


def test_an_environment_that_was_copied_without_its_python(base):
    dead = tar({"opt/env/bin/python3": link("/usr/local/bin/python3.12")})
    [finding] = report("scan", write(saved(base, dead)))["findings"]
    assert "is a link to /usr/local/bin/python3.12, which is gone" in finding["message"]


def test_a_source_archive_beside_binaries_is_only_listed():
    Path("source.tar.gz").write_bytes(gzip.compress(tar({"setup.py": b""})))
    result = report("scan", "source.tar.gz", library(Path("liba.so").absolute()))
    assert [each["path"] for each in result["unchecked"]] == ["source.tar.gz"]


@pytest.mark.parametrize(("name", "advice"), [("a.whl", "symgraph audit"), ("a.tar.xz", "xz -dc")])
def test_an_archive_that_a_scan_does_not_open_is_not_called_empty(name, advice):
    Path(name).write_bytes(b"packed")
    result = run("scan", name)
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_a_root_folder_never_borrows_this_machines_libraries(root, broken):
    assert errors("scan", root) == []
    for arguments in ([broken], [broken / "opt/env"], ["--sysroot", broken, broken]):
        assert errors("scan", *arguments) == LACKS_LIBZ
    assert errors("load", "viewer", "-p", broken / "opt/env") == LACKS_LIBZ
    assert errors("scan", broken / "opt/env", "--sysroot", "/") == []


def test_an_absolute_folder_is_the_sysroots(root, broken):
    [(_, path)] = errors("scan", "--sysroot", broken, "/opt/env")
    assert path == f"{broken}{SITE}/viewer.abi3.so"
    scanned = report("scan", "--sysroot", root, "/usr")["libraries"]
    assert all(each["path"].startswith(str(root)) for each in scanned)


def test_whiteouts_hide_only_lower_layers():
    lower = {"a/old": b"", "b/deep/old": b"", "c/kept": b"", "d/old": b"", "e": b""}
    upper = {"a/new": b"", "a/.wh..wh..opq": b"", "b/deep/new": b"", ".wh.b": b""}
    files = disk(lower, upper | {"c": None, "d": b"file", "e/new": b""})
    listed = [list(files.entries(folder)) for folder in ("/a", "/b/deep", "/c", "/e")]
    assert listed == [["new"], ["new"], ["kept"], ["new"]]
    assert files.read_bytes("/d") == b"file"
    assert not files.real("/d/old")


@pytest.mark.parametrize(
    "upper",
    [
        {"kit/.wh..wh..opq": b""},
        {"kit": None, "kit/.wh.old": b""},
        {"kit": None, "kit/a/.wh.b": b""},
    ],
)
def test_a_folder_over_a_link_leaves_what_the_link_led_to(upper):
    files = disk({"real/old": b"", "real/a/b": b"", "kit": link("real")}, upper)
    assert [files.is_file(path) for path in ("/real/old", "/real/a/b")] == [True, True]
    assert (files.is_link("/kit"), files.real("/kit/old")) == (False, None)


def test_a_hard_link_outlives_its_original():
    files = disk({"a": b"data", "b": (tarfile.LNKTYPE, "a")}, {".wh.a": b""})
    assert (files.real("/a"), files.read_bytes("/b")) == (None, b"data")


def test_a_layer_may_end_with_its_last_byte_of_data():
    layer = tar({"a": b"data"})[:516]
    assert (
        read_image(write(saved(layer)), Storage(Path.cwd())).filesystem.read_bytes("/a") == b"data"
    )


def test_a_link_that_leads_out_stays_inside(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("of this machine")
    links = {"absolute": link(outside), "relative": link("../" * 30 + str(outside))}
    files = disk(links, {"absolute/one": b"1", "relative/two": b"2", "absolute/.wh.kept": b""})
    assert [each.name for each in outside.iterdir()] == ["kept"]
    assert list(files.entries("/absolute")) == list(files.entries("/relative")) == ["one", "two"]
    assert not files.real("/absolute/kept")


def changed(members):
    return {name: data.replace(b"data", b"DATA") for name, data in members.items()}


DATA = tar({"x": b"data"})
DIGESTS = as_json({"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(DATA).hexdigest()}"]}})
TWO = [{"Config": name, "Layers": []} for name in ("c.json", "d.json")]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (saved(tar({"../x": b""})), "has a path that leads out of it: ../x"),
        (saved(tar({"x": (tarfile.LNKTYPE, "/etc/passwd")})), "has a hard link to no file"),
        (saved(tar({"x": link("x"), "x/y": b""})), "has a loop of links"),
        (saved(gzip.compress(tar({"x": b"1"}))[:-8]), "cannot be unpacked"),
        (saved(tar({"x": b""})[:512] + b"damage" * 9000), "cannot be unpacked: it has a damaged"),
        (saved(tar({"x": b"data"})[:514]), "cannot be unpacked: it is cut short"),
        (saved(b"text"), "lacks a layer"),
        (saved(DATA[:1024] + b"damage".ljust(2048, b"\0")), "cannot be unpacked: it has a damaged"),
        (changed(saved(DATA)) | {"c.json": DIGESTS}, "has a damaged layer"),
        (saved(DATA, DATA) | {"c.json": DIGESTS}, "is damaged: it has 2 layers, and lists 1"),
        (saved(tar(dict.fromkeys("abcdefghijk", b""))), "has more than the limit of 10 members"),
        (saved() | {"c.json": b"["}, "has a damaged c.json"),
        (saved() | {"c.json": b'{"os": "windows"}'}, "holds no image for Linux"),
        (saved() | {"d.json": b"{}", "manifest.json": as_json(TWO)}, "holds 2 images"),
        ({"notes.txt": b""}, "is not a container image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused(members, message, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_MEMBERS", 10)
    result = run("scan", write(members))
    assert result.exit_code == 2
    assert f"image.tar: {message}" in result.stderr


def test_a_blob_that_does_not_match_its_name_is_refused():
    assert "has a damaged layer, which does not" in run("scan", write(changed(oci(DATA)))).stderr


def test_an_export_that_is_cut_between_two_members_is_refused():
    Path("cut.tar").write_bytes(tar({"etc/passwd": b"root", "app": b"data"})[:1024])
    assert "cut.tar: cannot be unpacked: it is cut short" in run("scan", "cut.tar").stderr


@pytest.mark.parametrize(
    ("platforms", "chosen"),
    [
        (["OWN/v2", "OWN", "s390x"], "OWN"),
        (["s390x", "OWN/v3", "OWN/v2"], "OWN/v3"),
        (["s390x", "riscv64"], "s390x"),
    ],
)
def test_one_build_is_chosen_and_records_about_it_are_passed_over(platforms, chosen):
    own = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    members = {"oci-layout": b"{}"}

    def blob(data, kind, **more):
        members[f"blobs/sha256/{(digest := hashlib.sha256(data).hexdigest())}"] = data
        return {"digest": f"sha256:{digest}", "mediaType": f"application/vnd.oci.{kind}", **more}

    def manifest(config, layer, **more):
        return blob(
            as_json({"config": config, "layers": [layer]}), "image.manifest.v1+json", **more
        )

    listed = [manifest(blob(b"{}", "empty.v1+json"), blob(b"signed", "text")), blob(b"?", "other")]
    for name in platforms:
        machine, _, variant = name.replace("OWN", own).partition("/")
        config = blob(as_json({"architecture": machine}), "image.config.v1+json")
        layer = blob(tar({"which": name.encode()}), "image.layer.v1.tar")
        listed.append(manifest(config, layer, platform={"os": "linux", "variant": variant}))
    members["index.json"] = as_json({"manifests": listed})
    image = read_image(write(members), Storage(Path.cwd()))
    assert image.filesystem.read_text("/which") == chosen
    assert image.unchecked[0].reason.startswith(f"is the build for {chosen.replace('OWN', own)}.")


def test_a_library_that_dpkg_believes_installed_is_installed_again(base):
    records = {"var/lib/dpkg/info/zlib1g:amd64.md5sums": b"", "var/lib/apt/lists/a_Packages": b""}
    [finding] = report("scan", write(saved(base, NO_LIBZ, tar(records))))["findings"]
    assert "`RUN apt-get update && apt-get install -y --reinstall zlib1g`" in finding["fix"]
