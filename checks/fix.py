"""Apply `symgraph fix` for real to the field trial's breakages, and to working environments.

    python -m checks.fix FOLDER [NAME]...

FOLDER is that of `checks.field`. A NAME is a breakage, an environment, `broken` or `working`.
A repair uses up the broken copy, which is made again when it is next needed.
"""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checks.field import truth
from checks.field.breakages import BREAKAGES, Breakage, chosen, prepared
from checks.field.build import RECIPES, build
from checks.harness import SYMGRAPH, read_command_line, setenv, try_run

LEAST_REPAIRED = 0.9


@dataclass(frozen=True)
class FixRun:
    report: dict[str, Any]
    seconds: float
    cpu_seconds: float
    said: str

    @property
    def plan(self) -> dict[str, Any]:
        return self.report.get("plan", {"actions": [], "resolves": [], "fetched_bytes": 0})

    def __str__(self) -> str:
        steps = (
            " ".join(filter(None, [a["kind"], a["package"] or a.get("variable"), a["version"]]))
            for a in self.plan["actions"]
        )
        megabytes = self.plan["fetched_bytes"] / 1e6
        cost = f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} s of CPU, {megabytes:.0f} MB"
        return f"{cost}: {', '.join(steps) or 'no plan'}"


def run_fix(prefix: Path, variables: Mapping[str, str], *options: str) -> FixRun:
    command = [*SYMGRAPH, "fix", prefix, "--format=json", "-v", *setenv(variables), *options]
    start = os.times()
    done = try_run(*command)
    _, _, user, system, elapsed = (now - then for now, then in zip(os.times(), start, strict=True))
    return FixRun(json.loads(done.stdout or "{}"), elapsed, user + system, done.stderr)


def undo(prefix: Path) -> bool:
    return try_run(*SYMGRAPH, "fix", prefix, "--undo", "--yes").returncode == 0


def installed(prefix: Path) -> set[str]:
    records = (*prefix.glob("conda-meta/*.json"), *prefix.glob("lib/*/site-packages/*.dist-info"))
    return {record.name.lower() for record in records}


@dataclass(frozen=True)
class Outcome:
    is_repaired: bool
    is_false_proof: bool
    lost: list[str]


def repair(breakage: Breakage) -> Outcome | None:
    if not breakage.prepare()["fails"]:
        print(f"{breakage.name}: does not fail here", flush=True)
        return None
    prefix, healthy = breakage.prefix, installed(breakage.prefix)
    with breakage.in_place():
        (breakage.home / "truth.json").unlink()
        run = run_fix(prefix, breakage.variables, "--apply", "--yes")
        # No program can change its parent's variables, so that part of a plan is the user's.
        unset = {a["variable"] for a in run.plan["actions"] if a["kind"] == "unset-variable"}
        variables = {name: v for name, v in breakage.variables.items() if name not in unset}
        variables |= {
            a["variable"]: a["value"] for a in run.plan["actions"] if a["kind"] == "set-variable"
        }
        error = truth.attempt(prefix, breakage.recipe["witness"], variables)["error"]
        is_other = run.report.get("applied") is not None and installed(prefix) != healthy
        after = _works(truth.everything(prefix)) if is_other else None
    (breakage.home / "fix.json").write_text(json.dumps(run.report, indent=1))
    (breakage.home / "fix.txt").write_text(f"{run.said}\n{error}")
    lost = _lost(breakage, after) if after is not None else []
    verdict = "repaired" if not error else "FALSE PROOF" if run.plan["resolves"] else "NOT REPAIRED"
    print(f"{breakage.name}: {verdict}, {run}", *(f"LOST {name}" for name in lost), flush=True)
    return Outcome(not error, bool(error and run.plan["resolves"]), lost)


def _works(results: Mapping[str, truth.Result]) -> dict[str, bool]:
    return {name: not result["error"] for name, result in results.items()}


def _lost(breakage: Breakage, after: dict[str, bool]) -> list[str]:
    """The imports that worked in the broken copy and no longer do.

    A module that is gone counts if it is a top-level one: a release may rename its inner ones.
    """
    prefix = breakage.prefix
    healthy = _works(
        truth.remembered(prefix.with_name("imports.json"), lambda: truth.everything(prefix))
    )
    suspects = [name for name, works in after.items() if not works and healthy.get(name, True)]
    suspects += [n for n, works in healthy.items() if works and n not in after and "." not in n]
    if not suspects:
        return []
    for name in ("fix.json", "fix.txt"):
        shutil.copy(breakage.home / name, breakage.folder / name)
    breakage.prepare()
    for name in ("fix.json", "fix.txt"):
        shutil.move(breakage.folder / name, breakage.home / name)
    with breakage.in_place():
        return [n for n in suspects if not truth.attempt(prefix, [n], breakage.variables)["error"]]


def leaves_alone(name: str, prefix: Path) -> bool:
    before = installed(prefix)
    run = run_fix(prefix, {}, "--apply", "--yes")
    is_same = installed(prefix) == before and run.report["applied"] is None
    if run.report["applied"]:
        undo(prefix)  # the breakages are made from it
    print(f"{name}: {'unchanged' if is_same else 'CHANGED'}, {run}", flush=True)
    return is_same


def main(folder: Path, names: list[str]) -> int:
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    working = chosen(names, "working", RECIPES)
    unchanged = [leaves_alone(name, build(folder, name)) for name in working]
    breakages = prepared(folder, chosen(names, "broken", BREAKAGES))
    outcomes = [outcome for outcome in map(repair, breakages) if outcome]
    repaired = sum(outcome.is_repaired for outcome in outcomes)
    false = sum(outcome.is_false_proof for outcome in outcomes)
    losing = sum(bool(outcome.lost) for outcome in outcomes)
    print(
        f"{repaired} of {len(outcomes)} breakages are repaired. {false} simulated plans fail, and "
        f"{losing} lose an import. {sum(unchanged)} of {len(unchanged)} working ones are unchanged."
    )
    is_sound = all(unchanged) and not false and not losing
    return 0 if is_sound and repaired >= LEAST_REPAIRED * len(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*read_command_line(__doc__, ["working", "broken", *RECIPES, *BREAKAGES])))
