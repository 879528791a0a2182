"""Rebuilds the symbol conflicts of conflicts.toml, and checks what each command says of them.

    python -m checks.conflicts FOLDER [NAME]...

Each is built in FOLDER/NAME unless it is there. `run` must name every one, `fix` must find an order
wherever one works, and that order must get no error. It needs micromamba and 10 GB.
"""

import json
import subprocess

from checks.harness import SYMGRAPH, errors, problems, read_toml, report_of, run_each, try_run
from checks.reports import TOOLS

CONFLICTS = read_toml("conflicts.toml")
LIMIT = ("timeout", "--signal=KILL", "30")


def build(home, case):
    if not (home / "env").exists():
        home.mkdir(exist_ok=True)
        subprocess.run(["bash", "-ec", TOOLS + case["recipe"]], cwd=home, check=True)
    return home / "env"


def importing(env, order, then):
    return [env / "bin/python", "-c", f"import {', '.join(order)}\n{then}"]


def with_command(home, *arguments):
    verb, *rest = arguments
    try_run(*SYMGRAPH, verb, "-o", home / f"{verb}.json", *rest, cwd=home, stdin=subprocess.DEVNULL)
    return json.loads((home / f"{verb}.json").read_text())


def naming(report, case):
    """The first conflict that has all the case's words."""
    conflicts = (each for each in problems(report) if each["rule"] == "duplicate-provider")
    return next((f for f in conflicts if all(w in f["message"] for w in case["words"])), None)


def check(folder, name):
    case, home = CONFLICTS[name], folder / name
    env, order, then = build(home, case), case["order"], case.get("then", "")
    failing, other = importing(env, order, then), importing(env, order[::-1], then)
    # A process with a corrupt heap can hang, so each has a time limit.
    limited = [*LIMIT, *failing]
    yield try_run(*limited, cwd=home).returncode != 0, f"{name}: really fails"
    is_named = bool(naming(report_of("scan", env, "--clean-env"), case))
    yield is_named or "scan_misses" in case, f"{name}: scan {'names' if is_named else 'misses'} it"
    found = naming(with_command(home, "run", "--", *limited), case)
    how = "in the crash" if found and "Seen in the crash" in found["message"] else "as a suspect"
    yield bool(found), f"{name}: run names it {how}"
    if try_run(*LIMIT, *other, cwd=home).returncode == 0:
        plan = with_command(home, "fix", "--yes", "--timeout=30", "--", *failing)["plan"]
        yield plan["proven"], f"{name}: fix finds {[a.get('order') for a in plan['actions']]}"
        repaired = errors(report_of("load", "-p", env, *order[::-1], "--clean-env"))
        repaired += errors(with_command(home, "run", "--", *other))
        yield not repaired, f"{name}: the other order gets {len(repaired)} errors"


if __name__ == "__main__":
    run_each(__doc__, CONFLICTS, check)
