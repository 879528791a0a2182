"""The work for one archive, which is the same in this process, in a worker and on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from symgraph.binary.store import Store
from symgraph.commands.audit.archive import audit_one, refused
from symgraph.commands.audit.companions import Companions
from symgraph.commands.audit.staging.stage import AuditSetup
from symgraph.environment.archives.archive import open_archive
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.discovery import identify, locate
from symgraph.environment.temporary import temporary_folder
from symgraph.model.audit import AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.text import printable


@dataclass(frozen=True)
class AuditJob:
    options: Options
    companions: Companions

    @property
    def parsing(self) -> Options:
        """The parse cache is keyed by path, so it is of no use for a temporary folder."""
        return self.options if self.options.prefix else replace(self.options, cache=False)

    @contextmanager
    def open(self, store: Store) -> Iterator[Callable[[str], AuditReport]]:
        """A function that audits the archive at a path."""
        options = self.options
        with temporary_folder() as folder:
            opened = []
            for number, path in enumerate(self.companions.files):
                try:
                    opened.append(open_archive(path, folder / str(number)))
                except RefusedError as refusal:
                    raise SymgraphError(printable(f"{path} {refusal}")) from refusal
            base = identify(locate([], options, store), options)[0] if options.prefix else None
            setup = AuditSetup(options=options, store=store, companions=opened, base=base)
            yield lambda path: self._audit(path, setup)

    def _audit(self, path: str, setup: AuditSetup) -> AuditReport:
        if setup.options.progress:
            setup.options.progress("Unpacking", 0, 1)
        try:
            with temporary_folder() as folder:
                archive = open_archive(path, folder / "archive")
                if not self.companions.specs and not self.companions.alternatives:
                    return audit_one(archive, setup)
                from symgraph.commands.audit.ranges import audit_with_releases  # slow to import

                return audit_with_releases(archive, setup, self.companions)
        except RefusedError as refusal:
            return refused(path, str(refusal))
