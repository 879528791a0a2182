"""Scans images that umoci and skopeo build, beside real imports under chroot.

    python -m checks.images FOLDER [slim] [conda] [musl] [large]

It needs root, Debian 12, skopeo, umoci, musl-gcc and micromamba. `large` needs 5 GB for a while.
"""

import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from checks.harness import (
    SYMGRAPH,
    conda,
    headline,
    measure,
    pip,
    problems,
    run,
    run_parts,
    try_run,
    unpack_debian,
)

PYTHON = ("python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib", "libexpat1")
BASE = ("base-files", "libc6", "libgcc-s1", "libstdc++6", "zlib1g")
IMPORT = "import importlib, sys; importlib.import_module(sys.argv[1])"
LARGE_BYTES, MOST_MEGABYTES = 2e9, 500


def scan(path, **options):
    return measure(*SYMGRAPH, "scan", path, "--no-cache", "--format=json", **options)


def problems_in(cost):
    return problems(json.loads(cost.output))


def umoci(*arguments):
    run("umoci", *arguments, stdout=subprocess.DEVNULL)


@contextmanager
def built(root, *settings):
    """An OCI folder of one layer."""
    with tempfile.TemporaryDirectory(dir=root.parent.parent) as scratch:
        folder = Path(scratch, "oci")
        umoci("init", "--layout", folder)
        umoci("new", "--image", f"{folder}:1")
        umoci("insert", "--image", f"{folder}:1", root.resolve(), "/")
        umoci("config", "--image", f"{folder}:1", *settings)
        yield folder


def forms(folder):
    """The name and the scan of each form that the image can take."""
    yield "OCI folder", scan(folder)
    archive, copy = folder.with_name("image.tar"), ("skopeo", "--insecure-policy", "copy", "-q")
    run(*copy, f"oci:{folder}:1", f"docker-archive:{archive}:app:1")
    yield "docker archive", scan(archive)
    archive.unlink()
    zstd = ("--dest-compress", "--dest-compress-format=zstd", "--dest-compress-level=1")
    run(*copy, *zstd, f"oci:{folder}:1", f"oci-archive:{archive}:1")
    with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as pipe:
        yield "OCI archive with zstd, piped", scan("-", stdin=pipe.stdout)
    archive.unlink()


def agreement(name, folder, commands, expected):
    """`commands` has what starts each module or program. Those in `expected` must really fail."""
    bundle = folder.with_name("unpacked")
    umoci("unpack", "--image", f"{folder}:1", bundle)
    settings = json.loads((bundle / "config.json").read_text())["process"]["env"]
    chroot = ["env", "-i", *settings, shutil.which("chroot"), bundle / "rootfs"]
    done = {key: try_run(*chroot, *command) for key, command in commands.items()}
    shutil.rmtree(bundle)
    failing = {key for key, result in done.items() if result.returncode}
    yield failing == expected, f"{name}: under chroot, {sorted(failing)} of {len(done)} fail"
    for form, cost in forms(folder):
        found = problems_in(cost)
        victims = {victim for each in found for victim in each["victims"]} & done.keys()
        quoted = all(
            any(each["loader_message"] in done[key].stderr for each in found) for key in failing
        )
        agrees = victims == failing and quoted and len(found) == len(failing)
        yield agrees, f"{name}, {form}: {[headline(each) for each in found]}"


def delete(folder, path):
    umoci("insert", "--image", f"{folder}:1", "--whiteout", path)


def imports(python, *modules):
    return {module: [python, "-c", IMPORT, module] for module in modules}


def debian_root(root, *packages):
    unpack_debian(root, *BASE, *packages)
    # The package has a link that is absolute, which only chroot and symgraph may follow.
    assert (root / "lib64/ld-linux-x86-64.so.2").is_symlink()


def slim_root(folder):
    if not (root := folder / "slim/root").exists():
        debian_root(root, *PYTHON, "libffi8", "libssl3", "libbz2-1.0", "liblzma5")
        run("chroot", root, "/usr/bin/python3.11", "-m", "venv", "--without-pip", "/env")
        wheels = ("numpy==1.26.4", "opencv-python==4.10.0.84", "--python-version=3.11")
        pip("install", "--no-deps", "-t", root / "env/lib/python3.11/site-packages", *wheels)
    return root


def slim(folder):
    modules = imports("/env/bin/python", "numpy", "cv2")
    with built(slim_root(folder), "--config.env=PATH=/env/bin:/usr/bin") as image:
        yield from agreement("slim", image, modules, {"cv2"})


def with_conda(folder):
    if not (root := folder / "conda/root").exists():
        debian_root(root)
        packages = ("python=3.12", "pyyaml", "lxml", "--relocate-prefix=/opt/conda", "--no-pyc")
        conda(root / "opt/conda", *packages)
    # conda's Tk needs the host's libX11, which this root lacks. That is a warning.
    modules = imports("/opt/conda/bin/python", "yaml._yaml", "lxml.etree", "_tkinter")
    with built(root, "--config.env=PATH=/opt/conda/bin") as image:
        delete(image, "/opt/conda/lib/libxslt.so.1")
        yield from agreement("conda less libxslt", image, modules, {"lxml.etree", "_tkinter"})


def musl(folder):
    if not (root := folder / "musl/root").exists():
        for each in ("app", "etc", "opt/lib"):
            (root / each).mkdir(parents=True)
        unpack_debian(root, "musl")
        (root / "etc/os-release").write_text("ID=alpine\n")
        sources = {
            "int f(void) { return 0; }": ["-shared", "-fPIC", "-o", root / "opt/lib/libf.so"],
            "int f(void); int main(void) { return f(); }": [
                *("-o", root / "app/serve", f"-L{root}/opt/lib", "-lf")
            ],
        }
        for source, flags in sources.items():
            run("musl-gcc", "-xc", "-", *flags, input=source.encode())
    commands = {"serve": ["/app/serve"]}
    settings = ("--config.env=LD_LIBRARY_PATH=/opt/lib", "--config.entrypoint=/app/serve")
    with built(root, *settings) as image:
        yield from agreement("musl", image, commands, set())
        delete(image, "/opt/lib/libf.so")
        yield from agreement("musl less libf", image, commands, {"serve"})
        yield from links_that_lead_out(image, root / "opt/lib")


def links_that_lead_out(image, outside):
    """/opt/lib becomes a link to a folder of this machine, which does have the library."""
    link, file = tarfile.TarInfo("opt/lib"), tarfile.TarInfo("opt/lib/written")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    with tarfile.open(layer := image.with_name("layer.tar"), "w") as archive:
        archive.addfile(link)
        archive.addfile(file, io.BytesIO())
    umoci("raw", "add-layer", "--image", f"{image}:1", layer)
    rules = [each["rule"] for each in problems_in(scan(image))]
    yield rules == ["missing-library"], f"a link that leads out is not read through: {rules}"
    yield os.listdir(outside) == ["libf.so"], "nor written through"


def large(folder):
    """The slim root, and layers that each hold another copy of its libraries and sources."""
    root = slim_root(folder)
    size = sum(each.lstat().st_size for each in root.rglob("*"))
    with built(root, "--config.env=PATH=/env/bin:/usr/bin") as image:
        total, site = size, (root / "env/lib/python3.11/site-packages").resolve()
        while total < LARGE_BYTES:
            umoci("insert", "--image", f"{image}:1", site, f"/srv/{total}")
            total += sum(each.lstat().st_size for each in site.rglob("*"))
        (scratch := image.with_name("scratch")).mkdir()
        run("tar", "-C", image, "-cf", archive := image.with_name("image.tar"), ".")
        ours = scan(archive, env=os.environ | {"TMPDIR": str(scratch)})
        yield not os.listdir(scratch), f"{total / 1e9:.2f} GB of files: nothing is left behind"
        layers = [each for each in image.glob("blobs/*/*") if each.stat().st_size > 1e6]
        # umoci does not pad a layer's end. tar would give up there, and not wait for its gzip.
        unpack = '(gzip -dc "$0"; head -c 2048 /dev/zero) | tar -C "$1" -x'
        steps = [measure("sh", "-c", unpack, layer, scratch) for layer in layers]
        steps.append(scan(scratch))
    yield problems_in(ours) != [] and ids(ours) == ids(steps[-1]), "the findings are the root's"
    yield ours.megabytes < MOST_MEGABYTES, f"{ours.megabytes:.0f} MB at most"
    for clock in ("seconds", "cpu_seconds"):
        own, other = getattr(ours, clock), sum(getattr(step, clock) for step in steps)
        yield own <= 2 * other, f"{clock}: {own:.1f}, and {other:.1f} for tar and a scan"


def ids(cost):
    return [each["id"] for each in problems_in(cost)]


if __name__ == "__main__":
    run_parts(__doc__, slim=slim, conda=with_conda, musl=musl, large=large)
