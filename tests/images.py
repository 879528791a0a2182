"""Makes container images with tarfile."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from symgraph.environment.images.reading import ZstdFile
from tests.environments import report


def tar(members):
    """Each value is a file's bytes, None for a folder, or a type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type, info.linkname = content or (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(content) if info.isfile() else None)
    return buffer.getvalue()


def link(target):
    return tarfile.SYMTYPE, str(target)


def zstd(data):
    with ZstdFile(buffer := io.BytesIO(), "w") as file:
        file.write(data)
    return buffer.getvalue()


def saved(*layers, **start):
    """The members of an archive from `docker save`."""
    members = {f"{index}/layer.tar": layer for index, layer in enumerate(layers)}
    manifest = [{"Config": "c.json", "Layers": list(members)}]
    config = {"os": "linux", "config": start}
    return members | {"c.json": as_json(config), "manifest.json": as_json(manifest)}


def oci(*layers):
    members = {"oci-layout": b"{}"}

    def blob(data):
        members[f"blobs/sha256/{(digest := hashlib.sha256(data).hexdigest())}"] = data
        return {"digest": f"sha256:{digest}"}

    def manifest(system, layers):
        config = blob(as_json({"os": system}))
        return blob(as_json({"config": config, "layers": list(map(blob, layers))}))

    builds = [manifest("unknown", [b"{}"]), manifest("linux", layers), {"digest": "sha256:0"}]
    index = as_json({"manifests": [blob(as_json({"manifests": builds}))]})
    return members | {"index.json": index}


def as_json(value):
    return json.dumps(value).encode()


def write(members, name="image.tar"):
    Path(name).write_bytes(tar(members))
    return name


def errors(*arguments):
    found = report(*arguments)["findings"]
    return [(each["rule"], each["path"]) for each in found if each["severity"] != "note"]
