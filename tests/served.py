"""A wheel index and a conda channel on loopback, which can fail as real ones do."""

import base64
import bz2
import hashlib
import io
import json
import os
import re
import tarfile
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from symgraph.indexes.channels import zstd


def wheel(name, version, files, requires=(), tags="py3-none-any"):
    """Its file name and its bytes. `files` maps each path to its contents."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = files | {
        f"{info}/METADATA": "\n".join([*headers, *(f"Requires-Dist: {r}" for r in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
    }
    members = {path: c.encode() if isinstance(c, str) else c for path, c in members.items()}
    record = [f"{path},sha256={_digest(c)},{len(c)}" for path, c in members.items()]
    members[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), content)
    return f"{info.removesuffix('.dist-info')}-{tags}.whl", packed.getvalue()


def _digest(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def conda_package(name, version, files, depends=(), build="0", suffix=".tar.bz2"):
    """Its record, and its bytes."""
    index = {"name": name, "version": version, "build": build, "build_number": 0}
    index |= {"depends": list(depends), "subdir": "linux-64"}
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }
        for path, content in files.items()
    ]
    info = {"index.json": index, "paths.json": {"paths": paths, "paths_version": 1}}
    records = {f"info/{path}": json.dumps(value).encode() for path, value in info.items()}
    if suffix == ".tar.bz2":
        return index, bz2.compress(_tar(files | records))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for part, members in (("info", records), ("pkg", files)):
            content = zstd.compress(_tar(members))
            archive.writestr(f"{part}-{name}-{version}-{build}.tar.zst", content)
    return index, packed.getvalue()


def _tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in members.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.listed, self.records = {}, {}, {}
        self.status = self.login = None
        self.has_ranges, self.is_cut_short, self.hangs = True, False, False
        self.trickles = False
        self.busy = 0
        """How many requests are told to try again."""
        self.sent = []
        """(path, bytes) of each answer."""
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add_wheel(self, filename, content, **fields):
        self.files[f"/files/{filename}"] = content
        name = filename.partition("-")[0].replace("_", "-")
        entry = {"filename": filename, "url": f"/files/{filename}", "hashes": _hashes(content)}
        self.listed.setdefault(name, []).append(entry | fields)
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": self.listed[name]}
        self.files[f"/simple/{name}/"] = json.dumps(page).encode()

    def add_conda(self, index, content, channel="/channel"):
        suffix = ".conda" if content.startswith(b"PK") else ".tar.bz2"
        filename = f"{index['name']}-{index['version']}-{index['build']}{suffix}"
        self.files[f"{channel}/linux-64/{filename}"] = content
        self.records[filename] = index | _hashes(content) | {"size": len(content)}
        for subdir, records in (("linux-64", self.records), ("noarch", {})):
            new = {name: record for name, record in records.items() if name.endswith(".conda")}
            old = {name: record for name, record in records.items() if name not in new}
            repodata = {"info": {"subdir": subdir}, "packages": old, "packages.conda": new}
            self.files[f"{channel}/{subdir}/repodata.json"] = json.dumps(repodata).encode()

    def fetched_whole(self):
        whole = (p for p, size in self.sent if size == len(self.files.get(p, b"-")))
        return [os.path.basename(path) for path in whole if path.endswith((".whl", ".bz2"))]


def _hashes(content):
    return {"sha256": hashlib.sha256(content).hexdigest()}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, headers = self.server, {}
        content = server.files.get(self.path)
        status = server.status or (404 if content is None else 200)
        if server.hangs:
            server.closing.wait()
            return
        login = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
        status = 401 if server.login and login != server.login else status
        if server.busy:
            server.busy, status, headers["Retry-After"] = server.busy - 1, 429, 0
        content = content if status == 200 else b""
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span and status == 200 and server.has_ranges:
            status, headers["Content-Range"] = 206, f"bytes {span[1]}-{span[2]}/{len(content)}"
            content = content[int(span[1]) : int(span[2]) + 1]
        if self.path.startswith("/simple/"):
            headers["Content-Type"] = "application/vnd.pypi.simple.v1+json"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            server.sent.append((self.path, len(content)))
            while server.trickles and not server.closing.wait(0.02):
                with suppress(OSError):
                    self.wfile.write(b" ")
            is_cut = server.is_cut_short and self.path.endswith(".whl")
            self.wfile.write(content[: len(content) // 2] if is_cut else content)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
