"""Rewrites paths in the temporary prefix as paths inside the archive."""

import os
import re
from dataclasses import replace

from symgraph.commands.audit.staging.stage import StagedArchive
from symgraph.model.audit import ArchiveFinding, ArchiveUnchecked
from symgraph.model.finding import Finding, Unchecked


class ArchivePaths:
    def __init__(self, staged: StagedArchive) -> None:
        self._archive = staged.archive.path
        self._members = {
            path: member
            for archive in staged.archives
            for path, member in staged.layout.members(archive).items()
        }
        tops = [staged.site, staged.root] if staged.archive.is_wheel else [staged.root]
        self._tops = re.compile(rf"(?:{'|'.join(map(re.escape, tops))})([/\\])?")
        self._installed = re.compile(rf"{re.escape(staged.prefix)}[^\s:,'\"()]+")
        self._is_in_environment = staged.prefix != staged.root
        self._host = staged.empty_host
        self._scratch = os.path.dirname(staged.root)

    def finding(self, found: Finding) -> ArchiveFinding:
        """Rewrite the finding's paths. Those in its message have been through `shown` already."""
        source = found.source
        moved = replace(
            found,
            path=self._member(found.path),
            loader_message=found.loader_message and self.shown(found.loader_message),
            steps=tuple(map(self.shown, found.steps)),
            source=source and replace(source, file=self._member(source.file)),
            related=tuple(replace(each, path=self._member(each.path)) for each in found.related),
            actions=tuple(
                replace(
                    a, path=a.path and self._member(a.path), order=tuple(map(self.shown, a.order))
                )
                for a in found.actions
            ),
            _split=tuple(self.finding(each) for each in found._split),
        )
        return ArchiveFinding(**vars(moved), archive=self._archive)

    def unchecked(self, each: Unchecked) -> ArchiveUnchecked:
        return ArchiveUnchecked(self._member(each.path), self.shown(each.reason), self._archive)

    def shown(self, text: str) -> str:
        """A path, or the loader's text, without the temporary folder."""
        if self._is_in_environment:
            member = self._members.get
            text = member(text) or self._installed.sub(lambda m: member(m[0], m[0]), text)
        inside = self._tops.sub(lambda found: "" if found[1] else ".", text.replace(self._host, ""))
        # A search path with too many `..` in it climbs out of the prefix.
        above = inside.replace(self._scratch, "..")
        return above.replace(os.path.dirname(self._scratch), "../..")

    def _member(self, path: str) -> str:
        return self._members.get(path) or self.shown(path)
