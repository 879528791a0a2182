"""`importlib.metadata` and `importlib.resources`, through which a package finds its files."""

import os

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from symgraph.python.interpreter import modules
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.library.paths import new_path, path_text
from symgraph.python.library.wrappers import slot
from symgraph.python.values import UNKNOWN, External, Maybe, Module, Value, one_of

_DISTRIBUTION = "importlib.metadata.Distribution"


def _records(evaluator: Evaluator, project: str = "") -> list[str]:
    """The `.dist-info` and `.egg-info` folders on the search path, or one project's."""
    roots = [root for root in evaluator.importer.folders(None) if root and isinstance(root, str)]
    found = [
        os.path.join(r, name)
        for r in roots
        for name in evaluator.surroundings.records_in(r, project)
    ]
    evaluator.spend(5 + len(found))
    return found


@model("importlib.metadata", "distribution version files metadata")
def _distribution(call: ModelCall) -> Value:
    evaluator, name = call.evaluator, call.get(0, "distribution_name")
    if not isinstance(name, str) or len(name) > 200:
        return UNKNOWN
    for folder in _records(evaluator, canonicalize_name(name)):
        version = os.path.splitext(os.path.basename(folder))[0].partition("-")[2]
        is_wheel = folder.endswith(".dist-info")
        found = evaluator.instance(
            _DISTRIBUTION, folder=folder, version=version if is_wheel else UNKNOWN
        )
        if call.name.endswith("files"):
            return _files(replace(call, arguments=[found]))
        return (
            found
            if call.name.endswith("distribution")
            else found.slots.get(call.name.rpartition(".")[2], UNKNOWN)
        )
    return evaluator.fail("PackageNotFoundError")


@model(_DISTRIBUTION, "files", is_property=True)
def _files(call: ModelCall) -> Value:
    evaluator, folder = call.evaluator, slot(call, "folder")
    if not isinstance(folder, str) or not folder.endswith(".dist-info"):
        return UNKNOWN
    lines = evaluator.installation.read_text(f"{folder}/RECORD").splitlines()
    evaluator.spend(len(lines))
    paths = [new_path(evaluator, line.rsplit(",", 2)[0]) for line in lines]
    for path in paths:
        path.slots["folder"] = folder
    return evaluator.sequence("list", paths)


@model(_DISTRIBUTION, "locate_file")
@model("pathlib.Path", "locate")
def _locate(call: ModelCall) -> Value:
    folder, path = (
        slot(call, "folder"),
        path_text(call.evaluator, call.arguments[-1:] and call.arguments[-1]),
    )
    if not isinstance(folder, str) or path is None:
        return UNKNOWN
    return new_path(call.evaluator, os.path.join(os.path.dirname(folder), path))


@model("importlib.metadata", "entry_points")
def _entry_points(call: ModelCall) -> Value:
    """Entry points are not followed, but a group that no package declares is known to be empty."""
    evaluator, group = call.evaluator, call.keywords.get("group")
    read = evaluator.installation.read_text
    texts = (read(os.path.join(folder, "entry_points.txt")) for folder in _records(evaluator))
    if isinstance(group, str) and not any(f"[{group}]" in text for text in texts):
        return evaluator.sequence("list", [])
    entry = one_of([External("importlib.metadata.EntryPoint")])
    return evaluator.sequence("list", [Maybe(entry)])


@model("list", "select")
def _select(call: ModelCall) -> Value:
    """`entry_points().select(...)`."""
    return _entry_points(call)


@model("importlib.resources", "files path")
def _package_folder(call: ModelCall) -> Value:
    evaluator = call.evaluator
    package = call.get(0, "package", evaluator.frames[-1].module)
    package = modules.import_module(evaluator, package) if isinstance(package, str) else package
    if not isinstance(package, Module):
        return UNKNOWN
    folder = next(iter(evaluator.importer.folders(package)), os.path.dirname(package.file or ""))
    rest = path_text(evaluator, call.get(1, "resource", ""))
    is_known = isinstance(folder, str) and rest is not None
    return new_path(evaluator, os.path.join(folder, rest or "")) if is_known else UNKNOWN


@model("importlib.resources", "as_file")
def _as_file(call: ModelCall) -> Value:
    return call.get(0)
