"""Compares scans of large environments, sound and broken, with what really happens.

    python -m checks.field FOLDER [NAME]...

A NAME is an environment, a breakage, `host`, `working` or `broken`; the default is all of them.
What is built and what really happened are kept in FOLDER, so a second run costs only the scans.
It needs micromamba, a Debian-like x86-64 host and about 20 GB.
"""

import json
import sys
from pathlib import Path

from checks.field.breakages import BREAKAGES, FIRST, Breakage, Outcome, chosen, prepared
from checks.field.build import RECIPES, build
from checks.field.working import Comparison, compare
from checks.harness import headline, problems, read_command_line

MOST_WARNINGS = 5
LEAST_NAMED = 0.9


def main(folder: Path, names: list[str]) -> int:
    is_sound = True
    for name in chosen(names, "working", [*RECIPES, "host"]):
        prefix = Path("/usr") if name == "host" else build(folder, name)
        is_sound &= _print_comparison(compare(name, prefix, folder / name))

    breakages = prepared(folder, chosen(names, "broken", BREAKAGES))
    outcomes = [outcome for outcome in map(_judge, breakages) if outcome.fails]
    named = sum(outcome.rank is not None and outcome.rank <= FIRST for outcome in outcomes)
    if breakages:
        print(
            f"{len(outcomes)} breakages fail. The culprit is in the first {FIRST} findings of "
            f"{named}, and the first of {sum(outcome.rank == 1 for outcome in outcomes)}. "
            f"ldd -r names a file of it for {sum(outcome.named_by_ldd for outcome in outcomes)}."
        )
    return 0 if is_sound and named >= LEAST_NAMED * len(outcomes) else 1


def _print_comparison(found: Comparison) -> bool:
    errors = sum(finding["severity"] == "error" for finding in found.findings)
    warnings = len(found.findings) - errors
    print(
        f"{found.name}: {found.binaries} binaries, {found.imports} imports of which "
        f"{len(found.failing)} fail and {len(found.missed)} are missed; {errors} errors and "
        f"{warnings} warnings, {len(found.false)} false; ldd -r flags {found.flagged_by_ldd}, or "
        f"{found.flagged_beyond_python} beyond Python's symbols",
        flush=True,
    )
    for finding in found.false:
        print(f"  false {headline(finding)}")
    for module in found.missed:
        print(f"  missed: {module}")
    return not found.false and not found.missed and warnings <= MOST_WARNINGS


def _judge(breakage: Breakage) -> Outcome:
    name = breakage.recipe["environment"]
    report = breakage.folder / name / "report.json"
    if not report.exists():
        compare(name, breakage.prefix, report.parent)
    known = {finding["id"] for finding in problems(json.loads(report.read_text()))}
    outcome = breakage.judge(known)
    place = f"finding {outcome.rank}" if outcome.rank else "MISSED"
    print(f"{outcome.name}: {place if outcome.fails else 'does not fail here'}", flush=True)
    return outcome


if __name__ == "__main__":
    known = ["working", "broken", "host", *RECIPES, *BREAKAGES]
    sys.exit(main(*read_command_line(__doc__, known)))
