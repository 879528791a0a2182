"""Pipes the real errors of broken environments through `explain`, and compares twins with `diff`.

    python -m checks.explain FOLDER [NAME]...

The environments are those of checks.cases, and are built if they are not there. explain.toml
has their commands.
"""

import os
import subprocess

from checks.case_recipes import build
from checks.harness import read_toml, report_and_status, report_of, run_each, setenv, with_details

CASES = read_toml("explain.toml")


def all_output_of(*command, variables=()):
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **dict(variables)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env=variables, **pipes).stdout


def log_of(case, expected, variables):
    if "log" in expected:
        return expected["log"].encode()
    command = expected.get("command", "python -Xfaulthandler -c")
    program, *arguments = (word.format(case=case) for word in command.split())
    return all_output_of(
        case / "env/bin" / program, *arguments, expected["code"], variables=variables
    )


def check_explain(case, expected):
    variables = {k: v.format(case=case) for k, v in expected.get("variables", {}).items()}
    options = ["--clean-env", *setenv(variables)]
    options += [option.format(case=case) for option in expected.get("options", ())]
    log = log_of(case, expected, variables)
    report, status = report_and_status("explain", "-p", case / "env", *options, input=log)
    first = next(iter(report["findings"]), {"rule": None, "message": ""})
    message = first["message"].replace(str(case), "")  # the folder is named after the cause
    yield "conclusion", report["conclusion"], expected.get("conclusion", "cause")
    yield "first rule", first["rule"], expected.get("rule")
    yield "words missing", [word for word in expected.get("words", ()) if word not in message], []
    yield "exit status", status, int(first.get("severity") == "error")


def check_ldd(case):
    """Of all that `ldd -r` says of torchvision's extension, five symbols are true."""
    (extension,) = case.glob("env/lib/python3.8/site-packages/torchvision/_C.so")
    report = report_of("explain", "--clean-env", input=all_output_of("ldd", "-r", extension))
    statuses = [message["status"] for message in report["messages"]]
    yield "true ldd lines", statuses.count("confirmed"), 5
    yield "other statuses", set(statuses) - {"confirmed"}, {"false-alarm"}


def check_diff(case):
    twin = build(case.parent, case.name, fixed=True)
    report, status = report_and_status("diff", twin / "env", case / "env", "--clean-env")
    pytorch = {"name": "pytorch", "old": "1.10.2", "new": "1.11.0"}
    lost = {symbol["name"] for change in report["lost_symbols"] for symbol in change["symbols"]}
    undefined = {symbol["name"] for symbol in report["findings"][0]["symbols"]}
    yield "first package change", report["package_changes"][0], pytorch
    yield "undefined symbols that are called lost", len(lost & undefined), 5
    yield "diff's exit status", status, 1


def check(folder, name):
    case = build(folder, name)
    results = list(check_explain(case, CASES[name]))
    if name == "torchvision_skew":
        results += [*check_ldd(case), *check_diff(case)]
    wrong = [f"{what}: {got!r}, not {wanted!r}" for what, got, wanted in results if got != wanted]
    yield not wrong, with_details(name, wrong)


if __name__ == "__main__":
    run_each(__doc__, CASES, check)
