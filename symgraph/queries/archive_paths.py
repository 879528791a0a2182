"""Rewrites what was found in a temporary prefix in terms of the archive."""

import os
import re
from dataclasses import replace

from symgraph.analysis.audit.stage import Stage
from symgraph.model.audit import ArchiveFinding, ArchiveUnchecked
from symgraph.model.finding import Finding, Unchecked
from symgraph.model.text import printable


class ArchivePaths:
    def __init__(self, stage: Stage, names_the_archive: bool) -> None:
        self._archive = stage.archive.path
        self._where = f"\nIn {printable(self._archive)}" if names_the_archive else ""
        self._members = {
            path: member
            for archive in stage.archives
            for path, member in stage.layout.members(archive).items()
        }
        tops = [stage.site, stage.root] if stage.archive.is_wheel else [stage.root]
        self._tops = re.compile(rf"(?:{'|'.join(map(re.escape, tops))})([/\\])?")
        self._host = stage.empty_host
        self._scratch = os.path.dirname(stage.root)

    def finding(self, found: Finding) -> ArchiveFinding:
        source = found.source
        rewritten = replace(
            found,
            message=self._text(found.message) + self._where,
            path=self._path(found.path),
            fix=found.fix and self._text(found.fix),
            loader_message=found.loader_message and self._text(found.loader_message),
            steps=tuple(map(self._text, found.steps)),
            source=source and replace(source, file=self._path(source.file)),
            related=tuple(
                replace(each, path=self._path(each.path), role=self._text(each.role))
                for each in found.related
            ),
        )
        return ArchiveFinding(**vars(rewritten), archive=self._archive)

    def unchecked(self, each: Unchecked) -> ArchiveUnchecked:
        return ArchiveUnchecked(self._path(each.path), self._text(each.reason), self._archive)

    def _path(self, path: str) -> str:
        return self._members.get(path) or self._text(path)

    def _text(self, text: str) -> str:
        inside = self._tops.sub(lambda found: "" if found[1] else ".", text.replace(self._host, ""))
        # A search path with too many `..` in it climbs out of the prefix.
        above = inside.replace(self._scratch, "..")
        return above.replace(os.path.dirname(self._scratch), "../..")
