"""What every installer needs while a plan is applied."""

import hashlib
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from symgraph.commands.fix.applying.processes import end, signals_held, start
from symgraph.commands.fix.search.state import Change
from symgraph.commands.fix.solving.sources import ReleaseSources
from symgraph.environment.records import canonical
from symgraph.indexes.release import Release
from symgraph.installers.commands import Commands
from symgraph.installers.shell import shell_line
from symgraph.model.errors import SymgraphError
from symgraph.model.text import listed


class NotKeptError(SymgraphError):
    """Why a plan is given up."""


@dataclass(frozen=True, kw_only=True)
class InstallJob:
    changes: Sequence[Change]
    commands: Commands
    sources: ReleaseSources
    variables: Mapping[str, str]
    lock: int
    say: Callable[[str], None]

    def run(self, command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        """Run `command`. Its output goes to standard error, to keep it out of the report."""
        self.say(f"Running {shell_line(command, self.commands.setup.platform)}")
        if status := self._wait(command, variables, 2).returncode:
            raise NotKeptError(f"{Path(command[0]).name} ended with status {status}")

    def ask(
        self, command: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        return self._wait(command, variables, subprocess.PIPE)

    def file_of(self, release: Release) -> Path:
        """The downloaded file that was simulated."""
        return Path(self.sources.index(release.package).downloads.whole(release))

    def sha256(self, release: Release) -> str:
        with open(self.file_of(release), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def require_only_planned(self, tool: str, names: Iterable[str]) -> None:
        planned = {canonical(change.package.name) for change in self.changes}
        if others := sorted({*map(canonical, names)} - planned):
            raise NotKeptError(
                f"{tool} would also change {listed(others)}, which was not simulated"
            )

    def _wait(
        self, command: Sequence[str], variables: Mapping[str, str] | None, output: int
    ) -> subprocess.CompletedProcess[bytes]:
        process = None
        try:
            with signals_held():
                process = start(
                    command, variables or self.variables, self.lock, stdout=output, stderr=output
                )
            printed, errors = process.communicate()
            return subprocess.CompletedProcess(command, process.returncode, printed, errors)
        except OSError as error:
            raise NotKeptError(f"{command[0]} cannot be started: {error.strerror}") from error
        finally:
            if process and process.returncode != 0:
                end(process)


def refused(tool: str, printed: bytes | str) -> NotKeptError:
    text = printed if isinstance(printed, str) else printed.decode(errors="replace")
    lines = [f"\n  {line.strip()}" for line in text.splitlines() if line.strip()]
    return NotKeptError(f"the dry run of {tool} failed{':' * bool(lines)}{''.join(lines[-8:])}")


def other_file(tool: str, release: Release) -> NotKeptError:
    return NotKeptError(f"{tool} would not install {release.filename}, which was simulated")
