"""`importlib.metadata`, through which a package finds the files of an installed distribution."""

import os
import re
from pathlib import PurePath

from symgraph.runtime.python.context import Call, Context, Models
from symgraph.runtime.python.library.data import computed
from symgraph.runtime.python.values import UNKNOWN, Model, Value


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _files(context: Context, folder: str) -> Value:
    try:
        record = context.installation.filesystem.read_text(os.path.join(folder, "RECORD"))
    except OSError:
        return UNKNOWN
    return [PurePath(line.rsplit(",", 2)[0]) for line in record.splitlines()]


def _distribution(call: Call) -> Value:
    context, name = call.context, call.get(0, "distribution_name")
    if not isinstance(name, str):
        return UNKNOWN
    for root in filter(None, context.importer.search_folders(None)):
        for entry in context.installation.filesystem.entries(root):
            project, _, version = entry.removesuffix(".dist-info").partition("-")
            if entry.endswith(".dist-info") and _normal(project) == _normal(name):
                files = _files(context, os.path.join(root, entry))
                return Model("distribution", {"root": root, "version": version, "files": files})
    return UNKNOWN


def _distribution_files(call: Call) -> Value:
    distribution = _distribution(call)
    return distribution if distribution is UNKNOWN else distribution.attributes["files"]


def _locate(call: Call) -> Value:
    """Where one of a distribution's `files` lies."""
    roots = filter(None, call.context.importer.search_folders(None))
    places = (os.path.join(root, call.get(0)) for root in roots)
    return computed(
        PurePath, next(filter(call.context.installation.filesystem.real, places), UNKNOWN)
    )


MODELS: Models = {
    "distribution.locate_file": lambda call: computed(
        PurePath, call.get(0).attributes["root"], call.get(1)
    ),
    "importlib.metadata.distribution": _distribution,
    "importlib.metadata.files": _distribution_files,
    "path.locate": _locate,
}
