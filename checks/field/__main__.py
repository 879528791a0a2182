"""Run the field trial. It needs micromamba, a Debian-like x86-64 host and about 20 GB.

    python -m checks.field FOLDER [NAME]...

A NAME is an environment, a breakage, `host`, `working` or `broken`; the default is all of them.
What is built and what really happened are kept in FOLDER, so a second run costs only the scans.
"""

import json
import sys
from pathlib import Path

from checks.field.breakages import BREAKAGES, FIRST, Breakage, Verdict
from checks.field.build import RECIPES, build
from checks.field.working import Comparison, compare, loud

MOST_WARNINGS = 5
LEAST_NAMED = 0.9


def main(folder: Path, names: list[str]) -> int:
    def chosen(group: str, members: list[str]) -> list[str]:
        return [name for name in members if not names or {group, name} & set(names)]

    is_sound = True
    for name in chosen("working", [*RECIPES, "host"]):
        prefix = Path("/usr") if name == "host" else build(folder, name)
        is_sound &= _tell(compare(name, prefix, folder / name))

    breakages = [Breakage(name, folder) for name in chosen("broken", [*BREAKAGES])]
    for breakage in breakages:  # all before any scan, as making links empties the parse cache
        build(folder, breakage.recipe["environment"])
        breakage.prepare()
    verdicts = [verdict for verdict in map(_judge, breakages) if verdict.fails]
    named = sum(verdict.rank is not None and verdict.rank <= FIRST for verdict in verdicts)
    if breakages:
        print(
            f"{len(verdicts)} breakages fail. The culprit is in the first {FIRST} findings of "
            f"{named}, and the first of {sum(verdict.rank == 1 for verdict in verdicts)}. "
            f"ldd -r names a file of it for {sum(verdict.named_by_ldd for verdict in verdicts)}."
        )
    return 0 if is_sound and named >= LEAST_NAMED * len(verdicts) else 1


def _tell(found: Comparison) -> bool:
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
        print(f"  false {finding['severity']}: {finding['message'].splitlines()[0]}")
    for module in found.missed:
        print(f"  missed: {module}")
    return not found.false and not found.missed and warnings <= MOST_WARNINGS


def _judge(breakage: Breakage) -> Verdict:
    name = breakage.recipe["environment"]
    report = breakage.folder / name / "report.json"
    if not report.exists():
        compare(name, breakage.prefix, report.parent)
    verdict = breakage.judge({finding["id"] for finding in loud(json.loads(report.read_text()))})
    outcome = f"finding {verdict.rank}" if verdict.rank else "MISSED"
    print(f"{verdict.name}: {outcome if verdict.fails else 'does not fail here'}", flush=True)
    return verdict


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
