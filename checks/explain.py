"""Pipes the real errors of broken environments through `explain`, and compares twins with `diff`.

    python -m checks.explain CASES_FOLDER [NAME]...

The environments are those of checks.cases, and are built if they are not there.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from checks.case_recipes import build

FAILING_CODE = {
    "stale_rpath_skew": "import torch, ph_cpu",
    "libc10_needs_torch_first": "import ph_cpu",
    "cxx11_dual_abi": "import torchtext",
    "glibcxx_import_order": "import PyQt6.QtCore; import scipy.optimize",
    "torchvision_skew": "import torchvision",
    "not_a_loader_bug": "import torch; type('Mine', (torch.FloatTensor,), {})()",
}
# For each case: the conclusion, the first finding's rule, and words that this finding must have.
EXPECTED = {
    "stale_rpath_skew": ("cause", "undefined-symbol", "maybe_wrap_dim_slow", "pip-build-env"),
    "libc10_needs_torch_first": ("cause", "needs-preload", "ph_cpu", "import torch"),
    "cxx11_dual_abi": ("cause", "undefined-symbol", "torchtext", "_GLIBCXX_USE_CXX11_ABI"),
    "glibcxx_import_order": ("cause", "shadowed-library", "PyQt6", "libstdc++", "scipy.optimize"),
    "torchvision_skew": ("guess", "undefined-symbol", "torchvision", "pytorch 1.11.0"),
    "not_a_loader_bug": ("not-linking", None),
}


def symgraph(*arguments, log=b""):
    command = [sys.executable, "-m", "symgraph", *map(str, arguments), "--clean-env"]
    done = subprocess.run([*command, "--format=json"], input=log, stdout=subprocess.PIPE)
    if done.returncode not in (0, 1):
        sys.exit(f"symgraph {arguments[0]} ended with status {done.returncode}")
    return json.loads(done.stdout), done.returncode


def output_of(*command):
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env=variables, **pipes).stdout


def check_explain(case, conclusion, rule, *words):
    log = output_of(case / "env/bin/python", "-Xfaulthandler", "-c", FAILING_CODE[case.name])
    report, status = symgraph("explain", "-p", case / "env", log=log)
    first = next(iter(report["findings"]), {"rule": None, "message": ""})
    yield "conclusion", report["conclusion"], conclusion
    yield "first rule", first["rule"], rule
    yield "words missing", [word for word in words if word not in first["message"]], []
    yield "exit status", status, int(rule is not None)


def check_ldd(case):
    """Of all that `ldd -r` says of torchvision's extension, five symbols are true."""
    (extension,) = case.glob("env/lib/python3.8/site-packages/torchvision/_C.so")
    report, _ = symgraph("explain", log=output_of("ldd", "-r", extension))
    statuses = [message["status"] for message in report["messages"]]
    yield "true ldd lines", statuses.count("confirmed"), 5
    yield "other statuses", set(statuses) - {"confirmed"}, {"false-alarm"}


def check_diff(case):
    twin = build(case.parent, case.name, fixed=True)
    report, status = symgraph("diff", twin / "env", case / "env")
    pytorch = {"name": "pytorch", "old": "1.10.2", "new": "1.11.0"}
    lost = {symbol["name"] for change in report["lost_symbols"] for symbol in change["symbols"]}
    undefined = {symbol["name"] for symbol in report["findings"][0]["symbols"]}
    yield "first package change", report["package_changes"][0], pytorch
    yield "undefined symbols that are called lost", len(lost & undefined), 5
    yield "diff's exit status", status, 1


def main(folder, *names):
    failures = 0
    for name in names or EXPECTED:
        case = build(Path(folder).resolve(), name)
        results = list(check_explain(case, *EXPECTED[name]))
        if name == "torchvision_skew":
            results += [*check_ldd(case), *check_diff(case)]
        wrong = [
            f"{what}: {got!r}, not {wanted!r}" for what, got, wanted in results if got != wanted
        ]
        print(f"{name}: {'; '.join(wrong) or 'ok'}", flush=True)
        failures += len(wrong)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
