"""Packs a folder of files as a wheel or a conda package."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

from conda_package_streaming.transmute import transmute

from tests.toolchain import library

MANYLINUX = "cp312-abi3-manylinux_2_34_x86_64"


class Project:
    """Files in a folder of their own. Its archives are written beside that."""

    def __init__(self, home, name, version="1.0"):
        self.name, self.version, self.home = name, version, Path(home)
        self.root = self.home / f"{name}-{version}"
        self.root.mkdir(parents=True)

    def file(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        return self.root / path

    def library(self, path, source="", *flags, **options):
        return library(self.root / path, source, *flags, **options)

    def extension(self, module, source="", *flags, suffix=".abi3.so", site="", **options):
        """An extension module that calls into Python, as real ones do."""
        source += f"""
            #ifdef __cplusplus
            extern "C" {{
            #endif
            void *PyModule_Create2(void *, int);
            void *PyInit_{module.rpartition(".")[2]}(void) {{ return PyModule_Create2(0, 3); }}
            #ifdef __cplusplus
            }}
            #endif"""
        path = site + module.replace(".", "/") + suffix
        return self.library(path, source, *flags, soname="", **options)

    def wheel(self, tags=MANYLINUX, requires=(), extra=()):
        """`extra` are more members, as (name, text)."""
        stem = f"{self.name}-{self.version}"
        headers = [f"Name: {self.name}", f"Version: {self.version}"]
        headers += [f"Requires-Dist: {requirement}" for requirement in requires]
        with zipfile.ZipFile(self.home / f"{stem}-{tags}.whl", "w") as archive:
            for path in sorted(self.root.rglob("*")):
                archive.write(path, path.relative_to(self.root))
            for name, text in [(f"{stem}.dist-info/METADATA", "\n".join(headers)), *extra]:
                archive.writestr(name, text)
        return Path(archive.filename)

    def conda(self, depends=("__glibc >=2.34",), suffix=".tar.bz2", extra=(), paths=()):
        """`extra` are more members, as TarInfo. `paths` are entries of info/paths.json."""
        index = {"name": self.name, "version": self.version, "subdir": "linux-64"}
        records = {"index": index | {"depends": list(depends)}, "paths": {"paths": list(paths)}}
        path = self.home / f"{self.name}-{self.version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for name, record in records.items():
                member, data = tarfile.TarInfo(f"info/{name}.json"), json.dumps(record).encode()
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
            for child in sorted(self.root.iterdir()):
                archive.add(child, child.name)
            for member in extra:
                archive.addfile(member, io.BytesIO())
        return Path(transmute(str(path), self.home)) if suffix == ".conda" else path
