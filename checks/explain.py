"""Pipes the real errors of broken environments through `explain`, and compares twins with `diff`.

    python -m checks.explain CASES_FOLDER [NAME]...

The environments are those of checks.cases, and are built if they are not there. explain.toml
has their commands.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from checks.case_recipes import build

CASES = tomllib.loads(Path(__file__).with_name("explain.toml").read_text())


def symgraph(*arguments, log=b""):
    command = [sys.executable, "-m", "symgraph", *map(str, arguments), "--clean-env"]
    done = subprocess.run([*command, "--format=json"], input=log, stdout=subprocess.PIPE)
    if done.returncode not in (0, 1):
        sys.exit(f"symgraph {arguments[0]} ended with status {done.returncode}")
    return json.loads(done.stdout), done.returncode


def output_of(*command, variables=()):
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **dict(variables)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env=variables, **pipes).stdout


def log_of(case, expected, variables):
    if "log" in expected:
        return expected["log"].encode()
    command = expected.get("command", "python -Xfaulthandler -c")
    program, *arguments = (word.format(case=case) for word in command.split())
    return output_of(case / "env/bin" / program, *arguments, expected["code"], variables=variables)


def check_explain(case, expected):
    variables = {k: v.format(case=case) for k, v in expected.get("variables", {}).items()}
    options = [f"--setenv={name}={value}" for name, value in variables.items()]
    options += [option.format(case=case) for option in expected.get("options", ())]
    log = log_of(case, expected, variables)
    report, status = symgraph("explain", "-p", case / "env", *options, log=log)
    first = next(iter(report["findings"]), {"rule": None, "message": ""})
    message = first["message"].replace(str(case), "")  # the folder is named after the cause
    yield "conclusion", report["conclusion"], expected.get("conclusion", "cause")
    yield "first rule", first["rule"], expected.get("rule")
    yield "words missing", [word for word in expected.get("words", ()) if word not in message], []
    yield "exit status", status, int(first.get("severity") == "error")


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
    for name in names or CASES:
        case = build(Path(folder).resolve(), name)
        results = list(check_explain(case, CASES[name]))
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
