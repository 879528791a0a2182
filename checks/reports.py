"""Rebuilds the public bug reports of reports.toml, and checks what is said of them.

    python -m checks.reports [--build-only] FOLDER [NAME]...

Each is built in FOLDER/NAME, and its repaired twin in FOLDER/NAME-fixed, unless it is there. Both
are really run, and the output is kept as real.log. The check fails if a case does not behave as
reported, if no command names or repairs it, if `explain` denies it, or if a twin is accused.
It needs micromamba, gcc, 5 GB, and a Debian 12 host with ssh and without libvips, MPI or TBB.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checks.field.breakages import FIRST
from checks.harness import (
    CONDA_FORGE,
    SYMGRAPH,
    Finding,
    argument_parser,
    errors,
    headline,
    problems,
    read_toml,
    report_of,
    setenv,
    try_run,
)

REPORTS = read_toml("reports.toml")
TOOLS = f"""
conda() {{ micromamba "$1" -qy {" ".join(CONDA_FORGE)} -p "$PWD/$2" "${{@:3}}"; }}
venv() {{ conda create base "python=$1"; base/bin/python -m venv env; }}
pip() {{ env/bin/python -m pip install -qq --no-compile "$@"; }}
"""


@dataclass(frozen=True)
class Case:
    folder: Path
    name: str
    is_twin: bool = False

    @property
    def report(self) -> dict[str, Any]:
        return REPORTS[self.name]

    @property
    def home(self) -> Path:
        return self.folder / (f"{self.name}-fixed" if self.is_twin else self.name)

    @property
    def log(self) -> Path:
        return self.home / "real.log"

    @property
    def variables(self) -> dict[str, str]:
        settings = self.report.get("variables", {})
        if self.is_twin:
            settings = self.report.get("twin_variables", settings)
        return {name: value.format(home=self.home) for name, value in settings.items()}

    @property
    def shell(self) -> dict[str, str]:
        plain = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/env/bin:/usr/bin:/bin",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return plain | self.variables

    def build(self) -> None:
        if (self.home / "built").exists():
            return
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        repair = self.report.get("twin", "") if self.is_twin else ""
        script = "\n".join([TOOLS, self.report["recipe"], repair, "touch built"])
        subprocess.run(["bash", "-ec", script], cwd=self.home, check=False)

    def is_as_reported(self) -> bool:
        """Really run the command: it fails with the report's error, and works in the twin."""
        if not (self.home / "built").exists():
            return False
        with self.log.open("wb") as log:
            done = subprocess.run(
                self.report["command"],
                shell=True,
                env=self.shell,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if self.is_twin:
            return done.returncode == 0
        return done.returncode != 0 and self.report["error"] in self.log.read_text()

    def ask(self, verb: str, *arguments: str | Path) -> dict[str, Any]:
        """symgraph's report, which is kept as VERB.json."""
        options = ("--clean-env", *setenv(self.variables))
        return report_of(verb, *arguments, *options, keep_as=self.home / f"{verb}.json")

    def scan(self) -> list[Finding]:
        return problems(self.ask("scan", self.report.get("scan", self.home / "env")))

    def run(self) -> list[Finding]:
        path = self.home / "run.json"
        command = ("run", "-o", path, "--", "sh", "-c", self.report["command"])
        try_run(*SYMGRAPH, *command, env=self.shell, cwd=self.home, stdin=subprocess.DEVNULL)
        return problems(json.loads(path.read_text()))

    def is_repaired_by_fix(self) -> bool:
        """Whether `fix --apply` finds a change with which the command works. That is undone."""
        env = self.home / "env"
        command = ("fix", env, "--apply", "--yes", "-o", self.home / "fix.json", "--clean-env")
        test = ("--", "sh", "-c", self.report["command"])
        shell = self.shell | {"PATH": f"{self.shell['PATH']}:{os.environ['PATH']}"}  # micromamba
        done = try_run(*SYMGRAPH, *command, *setenv(shell), *test, cwd=self.home)
        (self.home / "fix.log").write_text(done.stderr)
        if done.returncode > 1:
            return False
        report = json.loads((self.home / "fix.json").read_text())
        if report["applied"]:
            try_run(*SYMGRAPH, "fix", env, "--undo", "--yes", check=True)
        return report["plan"]["proven"]

    def rank(self, findings: list[Finding]) -> int | None:
        """The place of the first finding that names the cause."""
        for place, finding in enumerate(findings, 1):
            # The folder is named after the cause, so it must not count.
            text = f"{finding['message']}\n{finding['fix']}".replace(str(self.home), "")
            if all(re.search(word, text, re.IGNORECASE) for word in self.report["words"]):
                return place
        return None


@dataclass(frozen=True)
class Outcome:
    scan_names: bool
    explain_names: bool
    explain_denies: bool
    run_names: bool
    verify_reports: bool
    fix_repairs: bool
    twin_is_free: bool

    @property
    def is_named(self) -> bool:
        return self.scan_names or self.explain_names or self.run_names or self.fix_repairs


def judge(case: Case, twin: Case) -> Outcome:
    findings = case.scan()
    explained = case.ask("explain", case.log, "-p", case.home / "env")
    outcome = Outcome(
        scan_names=bool(case.rank(findings[:FIRST])),
        explain_names=bool(case.rank(explained["findings"][:FIRST])),
        explain_denies=explained["conclusion"] in ("not-linking", "false-alarm")
        or "does not fail that way" in explained["answer"],
        run_names=bool(case.rank(case.run()[:FIRST])),
        verify_reports=bool(errors(case.ask("verify", case.home / "env"))),
        fix_repairs=case.is_repaired_by_fix(),
        twin_is_free=not twin.rank(twin.scan()),
    )
    said = "names it" if outcome.explain_names else "says nothing of it"
    print(
        f"{case.name}: scan {'names it' if outcome.scan_names else 'MISSES it'}; "
        f"explain {'DENIES it' if outcome.explain_denies else said} ({explained['conclusion']}); "
        f"run {'names it' if outcome.run_names else 'does not'}; "
        f"verify {'has an' if outcome.verify_reports else 'has no'} error; "
        f"fix {'repairs it' if outcome.fix_repairs else 'does not'}; "
        f"the twin is {'free of it' if outcome.twin_is_free else 'ACCUSED'}"
    )
    for finding in findings[:FIRST]:
        print(f"    {headline(finding)}")
    print(f"    explain: {explained['answer']}", flush=True)
    return outcome


def is_rebuilt(case: Case) -> bool:
    case.build()
    is_right = case.is_as_reported()
    behaviour = "works" if case.is_twin else "fails as reported"
    print(f"{case.home.name}: {behaviour if is_right else 'NOT AS REPORTED'}", flush=True)
    return is_right


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--build-only", action="store_true", help="do not run symgraph")
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", metavar="name")
    options = parser.parse_args()
    if unknown := set(options.names) - set(REPORTS):
        parser.error(f"not in reports.toml: {', '.join(sorted(unknown))}")
    names = options.names or list(REPORTS)
    pairs = [(Case(options.folder, name), Case(options.folder, name, True)) for name in names]
    rebuilt = [(case, twin) for case, twin in pairs if is_rebuilt(case) and is_rebuilt(twin)]
    is_sound = len(rebuilt) == len(pairs)
    if not options.build_only:
        outcomes = [judge(case, twin) for case, twin in rebuilt]
        print(
            f"Of {len(outcomes)} reports, scan names {sum(o.scan_names for o in outcomes)} in its "
            f"first {FIRST} findings, explain {sum(o.explain_names for o in outcomes)}, and run "
            f"{sum(o.run_names for o in outcomes)}. verify has an error in "
            f"{sum(o.verify_reports for o in outcomes)}, and fix repairs "
            f"{sum(o.fix_repairs for o in outcomes)}. explain denies "
            f"{sum(o.explain_denies for o in outcomes)}. "
            f"{sum(o.twin_is_free for o in outcomes)} twins are free of the cause."
        )
        is_sound &= all(o.is_named and o.twin_is_free and not o.explain_denies for o in outcomes)
    return int(not is_sound)


if __name__ == "__main__":
    sys.exit(main())
