"""Checks that a scan names the true cause in real broken environments, and spares sound ones.

    python -m checks.cases FOLDER [NAME]...

Each environment is FOLDER/NAME/env, and its repaired twin FOLDER/NAME-fixed/env. Those that are
not there yet are built from published packages. cases.toml has the recipes and what to expect.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from checks.case_recipes import CASES, build
from checks.harness import headline, problems, report_of, run_each, with_details

FIRST = 3
MOST_WARNINGS = 5


@dataclass(frozen=True)
class Expected:
    """An entry of `finds` or `quiet`. The top of cases.toml explains the fields."""

    command: str = "scan {env}"
    rule: str | None = None
    words: Sequence[str] = ()
    never: Sequence[str] = ()
    severity: str | None = None
    check_twin: bool = True

    def problems_in(self, case):
        arguments = (word.format(case=case, env=case / "env") for word in self.command.split())
        return problems(report_of(*arguments, "--clean-env"))

    def matches(self, finding):
        text = json.dumps(finding)
        return (
            finding["rule"] == self.rule
            and self.severity in (None, finding["severity"])
            and all(word in text for word in self.words)
            and not any(word in text for word in self.never)
        )

    def claim(self, name, found):
        return with_details(f"{name} {self.command}", map(headline, found))


def check(folder, name):
    for expected in (Expected(**entry) for entry in CASES[name].get("finds", ())):
        found = expected.problems_in(build(folder, name))
        yield any(map(expected.matches, found[:FIRST])), expected.claim(name, found)
        if expected.check_twin:
            found = expected.problems_in(build(folder, name, fixed=True))
            remains = any(f["rule"] == expected.rule and expected.words[0] in str(f) for f in found)
            yield not remains, expected.claim(f"{name}-fixed", found)
    for expected in (Expected(**entry) for entry in CASES[name].get("quiet", ())):
        found = expected.problems_in(build(folder, name))
        is_quiet = len(found) <= MOST_WARNINGS and all(f["severity"] == "warning" for f in found)
        has_words = all(word in str(found) for word in expected.words)
        yield is_quiet and has_words, expected.claim(name, found)


if __name__ == "__main__":
    checked = [name for name, case in CASES.items() if "finds" in case or "quiet" in case]
    run_each(__doc__, checked, check)
