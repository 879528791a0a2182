"""The sources of an installed package that someone has edited."""

import base64
import csv
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress

from symgraph.environment.environment import Environment
from symgraph.environment.records import MALFORMED
from symgraph.model.package import Package


def edited_sources(package: Package, environment: Environment) -> list[str]:
    """The edited `.py` files. One that another package overwrote does not count."""
    edited = []
    with suppress(*MALFORMED):
        for path, recorded in _recorded_hashes(package, environment):
            is_its_own = environment.ownership.claimants(path) == [package]
            if path.endswith(".py") and is_its_own and environment.filesystem.is_file(path):
                digest = hashlib.sha256(environment.filesystem.read_bytes(path)).digest()
                edited += [path] if digest != recorded else []
    return edited


def _recorded_hashes(package: Package, environment: Environment) -> Iterator[tuple[str, bytes]]:
    record = environment.ownership.installed[package].record or ""
    folder, read = os.path.dirname(record), environment.filesystem.read_text
    if package.manager == "conda":
        for entry in json.loads(read(record))["paths_data"]["paths"]:
            if digest := entry.get("sha256_in_prefix"):
                yield os.path.join(os.path.dirname(folder), entry["_path"]), bytes.fromhex(digest)
        return
    for name, digest, _ in filter(None, csv.reader(read(f"{record}/RECORD").splitlines())):
        if digest.startswith("sha256="):
            encoded = digest.removeprefix("sha256=") + "=="
            yield os.path.normpath(os.path.join(folder, name)), base64.urlsafe_b64decode(encoded)
