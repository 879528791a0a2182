"""The programs that an image starts: by its config, as an export, and under Apptainer."""

import shutil
import struct
import subprocess
from pathlib import Path
from random import Random

import pytest

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.images.reading import read_image
from symgraph.environment.images.storage import Storage, refusing
from tests.environments import Prefix, report, run
from tests.images import errors, saved, write
from tests.toolchain import library, program

SERVER = "/srv/deep/down/server"
CANNOT_START = [("missing-library", SERVER)]
SCRIPTS = {
    "passes": 'set -e\nmain() {\n  exec "$@"\n}\nmain "$@"',
    "sets": 'KIT=/opt/kit\nexport A=1 LD_LIBRARY_PATH="$KIT:${LD_LIBRARY_PATH}"\nexec "$@"',
    "guesses": 'export LD_LIBRARY_PATH=$(cat /etc/kit)\nexec "$@"',
    "exports": 'set -ea\nLD_LIBRARY_PATH=/opt/kit\nexec "$@"',
    "declares": 'declare -x LD_LIBRARY_PATH=/opt/kit\neval "command $1"',
    "moves": 'cd "$(dirname "$1")"\nexec ./server',
    "loops": 'loops; loops; exec "$@"',
}
needs_mksquashfs = pytest.mark.skipif(not shutil.which("mksquashfs"), reason="needs mksquashfs")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Its server starts only with /opt/kit on the library path."""
    root = tmp_path_factory.mktemp("root")
    kit = library(root / "opt/kit/libkit.so")
    program(root / SERVER[1:], "int main() {}", needs=[kit])
    shell = program(root / "bin/sh", "int main() {}")
    for word in subprocess.check_output(["ldd", shell], text=True).split():
        if word.startswith("/"):
            (root / word[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(word, root / word[1:])
    for name in ("env", "tini", "tee"):
        shutil.copy(shell, root / "bin" / name)
    for name, text in SCRIPTS.items():
        (root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (root / "bin" / name).chmod(0o755)
    Prefix(root / "opt/env")
    (root / "etc").mkdir()
    (root / "etc/profile").write_text("export LD_LIBRARY_PATH=/opt/kit\n")
    (root / "bin/windows").write_text("#!/bin/sh\r\ntee\r\n")
    (root / "bin/windows").chmod(0o755)
    (root / "etc/os-release").write_text("ID=debian\n")
    return root


@pytest.fixture(scope="module")
def layer(root):
    return subprocess.check_output(["tar", "-C", root, "-c", "."])


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "starts"),
    [
        (["/bin/sh", "-c", f"{SERVER} --port $PORT"], False),
        (
            ["sh", "-o", "pipefail", "-ec", "cd /srv/deep && exec ./down/server 2>&1 | tee log"],
            False,
        ),
        (["tini", "--", "env", "A=1", SERVER], False),
        (["passes", SERVER], False),
        (["loops", SERVER], False),
        (["/bin/bash", "-c", SERVER], False),
        (["sh", "-c", f"sets tee; {SERVER}"], False),
        (["moves", SERVER], False),
        (["sh"], False),
        (["sets", "moves", SERVER], True),
        (["exports", SERVER], True),
        (["declares", SERVER], True),
        (["sh", "-lc", SERVER], True),
        (["sets", "passes", SERVER], True),
        (["env", "LD_LIBRARY_PATH=/opt/kit", SERVER], True),
        (["sh", "-c", f"cd /opt/kit; LD_LIBRARY_PATH=. {SERVER} | tee log"], True),
    ],
)
def test_the_command_is_followed_to_its_program(layer, command, starts):
    assert errors("scan", write(saved(layer, Cmd=command))) == ([] if starts else CANNOT_START)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (["guesses", SERVER], SERVER),
        (["sets", "sh", "-c", "exec $(which server)"], "/bin/sets"),
        (["sh", "-c", f"sets {SERVER};" + "tee;" * 2001], "/"),
    ],
)
def test_what_cannot_be_followed_is_unchecked(layer, command, path):
    found = report("scan", write(saved(layer, Cmd=command)))
    assert found["findings"] == []
    assert path in [each["path"] for each in found["unchecked"]]


@pytest.mark.parametrize(
    ("command", "severity", "words"),
    [
        (["/srv/gone --pw hunter"], "warning", "/srv/gone ... is not there"),
        (["sh", "-c", "/srv/gone"], "warning", "/srv/gone is not there"),
        (["windows"], "error", "has Windows line ends"),
        (["/etc/profile"], "error", "is not executable"),
    ],
)
def test_a_command_that_the_kernel_refuses(layer, command, severity, words):
    (found,) = report("scan", write(saved(layer, Cmd=command)))["findings"]
    assert (found["severity"], words in found["message"]) == (severity, True)


def test_with_no_command_any_program_may_be_meant(root, layer):
    Path("export.tar").write_bytes(layer)
    assert errors("scan", "export.tar") == errors("scan", root) == CANNOT_START


def sandbox(root, variables="", runscript="exec /bin/sh"):
    folder = shutil.copytree(root, Path("sandbox").absolute(), symlinks=True) / ".singularity.d"
    (folder / "env").mkdir(parents=True)
    (folder / "env/90-environment.sh").write_text(variables)
    (folder / "runscript").write_text(f"#!/bin/sh\n{runscript}\n")
    return folder.parent


@pytest.mark.parametrize(
    ("variables", "runscript", "expected"),
    [
        ("", "exec /bin/sh", CANNOT_START),
        ('export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-"/opt/kit"}"', "exec /bin/sh", []),
        ("", f"""OCI_ENTRYPOINT='"passes"'\nOCI_CMD='"{SERVER}"'""", CANNOT_START),
        ("", f"""OCI_ENTRYPOINT='"sets"'\nOCI_CMD='"{SERVER}"'""", []),
    ],
)
def test_apptainers_variables_and_command(root, variables, runscript, expected):
    assert errors("scan", sandbox(root, variables, runscript)) == expected


def sif(folder, *options, system=1):
    """One descriptor, of the system's partition."""
    subprocess.run(["mksquashfs", folder, "fs", "-quiet", "-no-progress", *options], check=True)
    header = struct.pack("<32s 56s qq", b"#!/usr/bin/env run-singularity", b"SIF_MAGIC", 1, 4096)
    descriptor = struct.pack("<i ? 12x q 176x ii", 0x4004, True, 8192, system, 2)
    start = header.ljust(4096, b"\0") + descriptor.ljust(4096, b"\0")
    Path("app.sif").write_bytes(start + Path("fs").read_bytes())
    return "app.sif"


@needs_mksquashfs
@pytest.mark.parametrize("method", ["gzip", "xz", "zstd"])
def test_a_sif_file_has_the_files_of_its_sandbox(root, method):
    image = sif(root, "-comp", method)
    assert errors("scan", image) == CANNOT_START
    disk = read_image(image, Storage(Path.cwd())).filesystem
    for path in (path for path in root.rglob("*") if path.is_file()):
        assert disk.read_bytes(f"/{path.relative_to(root)}") == path.read_bytes()


@needs_mksquashfs
@pytest.mark.parametrize(
    ("options", "system", "cause"),
    [(["-comp", "lzo"], 1, "is not compressed with gzip"), ([], 5, "is encrypted")],
)
def test_a_sif_file_that_cannot_be_read_is_refused(root, options, system, cause):
    result = run("scan", sif(root / "etc", *options, system=system))
    assert (result.exit_code, f"app.sif: {cause}" in result.stderr) == (2, True)


@pytest.mark.parametrize("is_sif", [False, pytest.param(True, marks=needs_mksquashfs)])
def test_a_fix_is_a_line_of_the_images_own_recipe(root, is_sif):
    shutil.copytree(root, "root", symlinks=True)
    program(Path("root/srv/zip"), "int main() {}", needs=[library(Path("libz.so.1").absolute())])
    own = library(Path("root/opt/env/lib/own/libown.so").absolute())
    program(Path("root/opt/env/bin/tool"), "int main() {}", needs=[own])
    image = sif("root") if is_sif else "root.tar"
    subprocess.run(["tar", "-C", "root", "-cf", "root.tar", "."], check=True)
    fixes = " ".join(each["fix"] for each in report("scan", image)["findings"])
    if is_sif:
        assert "`apt-get update && apt-get install -y zlib1g`" in fixes
        assert "`export LD_LIBRARY_PATH=/opt/env/lib/own`" in fixes
    else:
        assert "`ENV LD_LIBRARY_PATH=/opt/env/lib/own`" in fixes
    assert ("Dockerfile" in fixes, "%environment" in fixes) == (not is_sif, is_sif)


@needs_mksquashfs
def test_a_damaged_sif_file_is_read_or_refused(root):
    whole = Path(sif(root / "opt/env/lib", "-noI", "-noF", "-nopad")).read_bytes()
    random, refusals = Random(0), 0
    for number in range(300):
        damaged = bytearray(whole[: None if number % 10 else random.randrange(50, len(whole))])
        for _ in range(3 if number % 10 else 0):
            damaged[random.randrange(8192, len(whole))] = random.randrange(256)
        Path("app.sif").write_bytes(damaged)
        (folder := Path(str(number))).mkdir()
        try:
            with refusing("app.sif"):
                read_image("app.sif", Storage(folder))
            assert number % 10, "one that is cut short was read"
        except RefusedError:
            refusals += 1
    assert refusals > 30
