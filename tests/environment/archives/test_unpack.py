import bz2
import json
import os
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from symgraph.environment.archives import unpack
from symgraph.environment.archives.platforms import platforms_of
from tests.archives import Project
from tests.environments import report, run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Audits unpack into tmp_path/temp, and must leave nothing there or beside it."""
    temp = tmp_path / "deep/temp"
    temp.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    yield Project(tmp_path / "build", "demo")
    assert list(temp.parent.rglob("*")) == [temp]


def member(name, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def link(name, target):
    return member(name, tarfile.SYMTYPE, target)


def refusal(path):
    result = run("audit", path)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"Error: {path} ")
    return result.stderr


@pytest.mark.parametrize("name", ["../../out", "a/../../../out", "..\\out", "C:/out", "{}/out"])
def test_a_path_that_leads_out_is_refused(project, name):
    name = name.format(tempfile.gettempdir())
    assert "a path that leads out" in refusal(project.wheel(extra=[(name, "")]))
    assert "a path that leads out" in refusal(project.conda(extra=[member(name)]))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([link("lib/up", "../../..")], "a link that leads out"),
        ([link("b", "a/.."), link("a", ".")], "a link that leads out"),
        ([link("up", "../.."), link("up/out", "x")], "a link inside another link"),
        ([link("up", "../.."), member("up/out")], "cannot be unpacked"),
        ([member("hard", tarfile.LNKTYPE, "../../out")], "a path that leads out"),
        ([member("hard", tarfile.LNKTYPE, "absent")], "a hard link to no file"),
        ([member("a/" * depth + "f") for depth in (500, 1000)], "deeper than the limit"),
        ([member("pipe", tarfile.FIFOTYPE)], "a device or a pipe"),
    ],
)
def test_a_dangerous_member_is_refused(project, members, cause):
    assert cause in refusal(project.conda(extra=members))


@pytest.mark.parametrize("suffix", [".whl", ".conda", ".tar.bz2"])
@pytest.mark.parametrize("damage", ["cut", "scrambled", "empty"])
def test_a_corrupt_archive_is_refused(project, suffix, damage):
    project.file("data.txt", " ".join(map(str, range(3000))))
    path = project.wheel() if suffix == ".whl" else project.conda(suffix=suffix)
    data = path.read_bytes()
    half = len(data) // 2
    scrambled = data[:half] + bytes(40) + data[half + 40 :]
    path.write_bytes({"cut": data[:half], "scrambled": scrambled, "empty": b""}[damage])
    assert "cannot be unpacked" in refusal(path)


@pytest.mark.parametrize(
    ("limit", "text"),
    [("MAX_BYTES", "1 bytes"), ("MAX_METADATA_BYTES", "1 bytes"), ("MAX_MEMBERS", "1 member")],
)
def test_an_archive_past_a_limit_is_refused(project, monkeypatch, limit, text):
    project.file("data.txt", "data")
    monkeypatch.setattr(unpack, limit, 1)
    assert f"limit of {text}" in refusal(project.wheel())
    assert f"limit of {text}" in refusal(project.conda())


def conda_package_of(project, tar, suffix):
    path = project.home / f"demo-1-0{suffix}"
    if suffix == ".tar.bz2":
        path.write_bytes(bz2.compress(tar))
        return path
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("info", "pkg"):
            component = archive.open(f"{name}-demo-1-0.tar.zst", "w")
            with component, unpack.ZstdFile(component, "w") as compressed:
                compressed.write(tar)
    return path


@pytest.mark.parametrize("suffix", [".conda", ".tar.bz2"])
@pytest.mark.parametrize("kind", [b"L", b"K", b"x", b"g", b"X"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_header_that_claims_gigabytes_is_refused(project, suffix, kind, is_first):
    huge = member("x", kind)
    huge.size = 2 << 30
    before = b"" if is_first else member("sound").tobuf()
    tar = before + huge.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 17)
    assert "header past the limit of 65,536" in refusal(conda_package_of(project, tar, suffix))


def test_headers_that_pile_up_are_refused(project):
    def fields(*numbers):
        return tarfile.TarInfo.create_pax_global_header({f"k{n}": "v" for n in numbers})

    chain = b"".join(map(fields, range(100)))
    assert "65,536 bytes" in refusal(conda_package_of(project, chain, ".conda"))
    spread = b"".join(fields(n) + member(f"f{n}").tobuf() for n in range(200))
    assert "limit of 100 fields" in refusal(conda_package_of(project, spread, ".conda"))


def test_long_names_and_large_files_are_not_taken_for_large_headers(project):
    project.file("/".join(["folder" * 20] * 10), "x" * 300_000)
    assert run("audit", project.conda()).exit_code == 0


def test_a_zip_whose_unpacking_has_no_bound_is_refused(project):
    with zipfile.ZipFile(path := project.wheel(), "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("data", "")
    assert "a compression other than deflate: data" in refusal(path)


def test_a_members_name_cannot_add_a_line_to_the_log(project):
    bad = project.wheel(extra=[("../a\nb", "")])
    for arguments in ([bad], [project.conda(), "--with", bad]):
        assert run("audit", *arguments).stderr.endswith("../a\\nb\n")


def test_hard_links_count_towards_the_limit(project, monkeypatch):
    project.file("data.txt", "x" * 1000)
    monkeypatch.setattr(unpack, "MAX_BYTES", 1500)
    assert run("audit", project.conda()).exit_code == 0
    assert "limit of" in refusal(project.conda(extra=[member("b", tarfile.LNKTYPE, "data.txt")]))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("index", "{", "info/index.json that is not JSON"),
        ("index", "{}", "lacks the key 'name'"),
        ("index", "[]", "a wrong kind of value"),
        (
            "paths",
            json.dumps({"paths": [{"_path": "a", "prefix_placeholder": "\ud800" * 20}]}),
            "a wrong kind of value",
        ),
    ],
)
def test_a_broken_record_is_refused(project, name, text, cause):
    project.file("a")
    project.file(f"info/{name}.json", text)
    assert cause in refusal(project.conda())


def test_what_is_no_package_is_refused(project):
    assert "does not exist" in refusal(project.home / "absent.whl")
    assert "is not a file" in refusal(Path(os.devnull))
    assert "is not a wheel or conda package" in refusal(project.file("demo.tar.gz"))
    assert "is not named as a wheel" in refusal(project.wheel().rename(project.home / "a.whl"))
    assert "it has 2 .dist-info" in refusal(project.wheel(extra=[("b-1.dist-info/METADATA", "")]))
    assert "only Linux, macOS and Windows" in refusal(
        project.wheel("py3-none-pyodide_2024_0_wasm32")
    )


def test_the_other_archives_are_still_audited(project):
    project.extension("demo")
    bad = project.file("../bad-1-py3-none-any.whl", "<html>")
    result = run("audit", bad, project.wheel(), "--format=json")
    first, second = json.loads(result.stdout)["archives"]
    assert result.exit_code == 2
    assert first["refused"] == "cannot be unpacked: File is not a zip file"
    assert (second["refused"], second["binaries"]) == (None, 1)


def test_a_conda_package_may_be_renamed_and_hold_links(project):
    project.library("lib/libdemo.so.1")
    links = [link("lib/libdemo.so", "libdemo.so.1")]
    path = project.conda(suffix=".conda", extra=links).rename(project.home / "download.conda")
    (result,) = report("audit", path)["archives"]
    assert (result["package"]["name"], result["binaries"]) == ("demo", 1)


@pytest.mark.parametrize(
    ("tags", "claims"),
    [
        ("manylinux_2_28_x86_64 manylinux2014_x86_64", [("glibc", "x86_64", (2, 17))]),
        ("linux_i686 manylinux1_i686", [("glibc", "i686", (2, 5))]),
        ("musllinux_1_2_s390x", [("musl", "s390x", (1, 2))]),
        ("macosx_10_9_universal2", [("macOS", "aarch64", (10, 9)), ("macOS", "x86_64", (10, 9))]),
        ("win32 win_arm64", [("Windows", "i686", None), ("Windows", "aarch64", None)]),
        ("osx-arm64", [("macOS", "aarch64", None)]),
        ("any", []),
    ],
)
def test_the_widest_claim_counts(tags, claims):
    assert [(p.system, p.machine, p.version) for p in platforms_of(tags.split())] == claims
