"""Functions of `sys`, `os`, `platform` and `sysconfig` that describe the environment's Python."""

import os

from symgraph.python.interpreter import calls, exceptions
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.library.constants import constants
from symgraph.python.values import MORE, UNKNOWN, Dict, External, Sequence, Value

_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}
_MACHINES = {
    "win32": {"x86_64": "AMD64", "aarch64": "ARM64", "arm64": "ARM64"},
    "darwin": {"aarch64": "arm64"},
}


@model("os", "getenv")
def _get_variable(call: ModelCall) -> Value:
    arguments = [Dict(call.evaluator.installation.environ), call.get(0, "key")]
    return calls.call(
        call.evaluator, External("dict.get"), [*arguments, call.get(1, "default", None)]
    )


@model("platform", "system machine python_implementation")
def _platform(call: ModelCall) -> Value:
    python = call.evaluator.installation.python
    return {
        "platform.system": _SYSTEMS.get(python.platform, UNKNOWN),
        "platform.machine": _MACHINES.get(python.platform, {}).get(python.machine, python.machine),
        "platform.python_implementation": "CPython",
    }.get(call.name, UNKNOWN)


@model("tuple", "major minor", is_property=True)
def _version_part(call: ModelCall) -> Value:
    """`sys.version_info.major` and `.minor`."""
    items = call.evaluator.items(call.get(0)) if isinstance(call.get(0), Sequence) else ()
    return items[call.name == "tuple.minor"] if len(items) > 1 else UNKNOWN


@model("sys.version", "split")
def _version_numbers(call: ModelCall) -> Value:
    """`sys.version.split(".")`, of which only the first two parts are known."""
    if call.arguments != ["."] or call.keywords:
        return UNKNOWN
    numbers = map(str, call.evaluator.installation.python.version)
    return call.evaluator.sequence("list", [*numbers, UNKNOWN, MORE])


@model("struct", "calcsize")
def _pointer_size(call: ModelCall) -> Value:
    is_wide = constants(call.evaluator.installation)["sys.maxsize"] > 1 << 32
    return (8 if is_wide else 4) if call.get(0) == "P" else UNKNOWN


@model("sys", "exc_info")
def _handled(call: ModelCall) -> Value:
    evaluator = call.evaluator
    error = (
        exceptions.exception_object(evaluator, evaluator.handling[-1])
        if evaluator.handling
        else None
    )
    return evaluator.sequence("tuple", [error.type if error else None, error, UNKNOWN])


@model("sys", "_getframe")
def _frame(call: ModelCall) -> Value:
    """The `.pth` files of namespace packages read their folder from the frame that runs them."""
    evaluator, depth = call.evaluator, call.get(0, default=0)
    if depth in range(len(evaluator.frames)):
        return evaluator.instance(
            "types.FrameType", f_globals=Dict(evaluator.frames[-1 - depth].module)
        )
    if not (file := evaluator.module.file or "").endswith(".pth"):
        return UNKNOWN
    variables = evaluator.dictionary({"sitedir": os.path.dirname(file), UNKNOWN: UNKNOWN})
    return evaluator.instance("types.FrameType", f_locals=variables)


@model("sys", "set_lazy_imports set_lazy_imports_filter")
def _change_lazy_imports(call: ModelCall) -> Value:
    reason = "a change to which imports are lazy is not followed"
    return call.evaluator.not_followed(reason, may_preload=False)


@model("sys", "exit")
@model("os", "_exit abort")
@model("", "exit quit")
def _exit(call: ModelCall) -> Value:
    raise call.evaluator.error("SystemExit")


@model("site", "getsitepackages")
def _site_folders(call: ModelCall) -> Value:
    return call.evaluator.sequence("list", call.evaluator.installation.python.site_folders)


@model("sysconfig", "get_config_var")
def _configuration(call: ModelCall) -> Value:
    python = call.evaluator.installation.python
    return {
        "EXT_SUFFIX": next(iter(python.extension_suffixes), UNKNOWN),
        "SHLIB_SUFFIX": ".dll" if python.platform == "win32" else ".so",
        "LIBDIR": os.path.join(python.base_prefix, "lib"),
    }.get(call.get(0), UNKNOWN)


@model("sysconfig", "get_path get_paths")
def _install_paths(call: ModelCall) -> Value:
    python = call.evaluator.installation.python
    site = next((f for f in python.site_folders if f.startswith(python.prefix)), UNKNOWN)
    paths = {"purelib": site, "platlib": site, "data": python.prefix, UNKNOWN: UNKNOWN}
    if call.name.endswith("s"):
        return call.evaluator.dictionary(paths)
    return paths.get(call.get(0, "name"), UNKNOWN)
