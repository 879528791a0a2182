"""A file is there, and cannot be loaded."""

import os
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from symgraph.binary.record import DAMAGE, Kind, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import is_under
from symgraph.faults.cause import Cause, files_key, restore
from symgraph.faults.causes.overwritten_file import first_overwritten
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.loader.failures import FileRefused, LibraryNotFound
from symgraph.model.action import manual, unset_variable
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import FailedLoad, Reach, WrongAbiExtension


class FilesRefused(Fault, frozen=True):
    reasons: dict[NativeFile, str | None]
    """The loader's reason for each file, if it has one."""
    is_damaged: bool


class ExtensionsIgnored(Fault, frozen=True):
    """Their names are tagged for another Python."""

    extensions: tuple[WrongAbiExtension, ...]
    tag: str
    foreign: str | None
    """What the first is built for, if that is another machine."""
    path_entry: str | None
    """The entry of PYTHONPATH that brings it in from outside the environment."""


class _Refusal(NamedTuple):
    file: NativeFile
    reason: str | None
    reach: Reach
    failed: FailedLoad


def find(context: Context) -> Iterator[Fault]:
    def key(refusal: _Refusal) -> Hashable:
        return context.party(refusal.file), _is_damaged(refusal.file)

    for group in grouped(sorted(_refusals(context), key=lambda r: r.reach.severity.rank), key):
        yield _refused(group, context)
    extensions = sorted(context.evidence.wrong_abi, key=lambda each: each.reach)
    for same in grouped(extensions, lambda each: context.party(each.file)):
        yield _ignored(same, context)


def _refusals(context: Context) -> Iterator[_Refusal]:
    foreign = context.loader.foreign
    for failed in context.failed(FileRefused):
        file, reach = failed.failure.file, failed.effective_reach
        if reach is Reach.UNREACHED and failed.run.steps and _is_damaged(file):
            reach = Reach.OPTIONAL  # no working environment has a damaged library
        yield _Refusal(file, foreign(file) or failed.failure.reason, reach, failed)
    for missing in context.failed(LibraryNotFound):
        if skipped := context.skipped_file(missing.failure):
            yield _Refusal(skipped, foreign(skipped), missing.effective_reach, missing)


def _is_damaged(file: NativeFile) -> bool:
    return isinstance(file.content, Unreadable) and file.content.defect in DAMAGE


def _refused(group: list[_Refusal], context: Context) -> Fault:
    file, owner = group[0].file, context.owner(group[0].file)
    reasons = {same[0].file: same[0].reason for same in grouped(group, lambda each: each.file)}
    is_no_library = file.binary is None or file.binary.kind is Kind.PROGRAM
    actions = restore(owner, file.path)
    python = context.environment.python
    if python and python.empty_home and file.path == python.executable:
        cause = Cause(kind="variable", actions=(unset_variable("PYTHONHOME"),))
    elif _is_damaged(file):
        cause = Cause(kind="damaged-file", package=owner, actions=actions, key=files_key(owner))
    elif is_no_library and not (group[0].failed.failure.requester or context.loader.foreign(file)):
        cause = Cause(
            kind="not-a-library", package=owner, actions=(manual("correct-path", file.path),)
        )
    else:
        cause = Cause(kind="other-machine", package=owner, actions=actions)
        cause = first_overwritten([file.path], context) or cause
    return FilesRefused(
        reasons,
        cause.kind == "damaged-file",
        subject=file,
        reach=group[0].reach,
        cause=cause,
        identity=tuple(context.environment.portable(each.path) for each in reasons),
        failed=tuple(each.failed for each in group),
    )


def _ignored(group: list[WrongAbiExtension], context: Context) -> Fault:
    lead, environment = group[0], context.environment
    file, owner = lead.file, context.owner(lead.file)
    tag, foreign = os.path.basename(file.path).split(".")[1], context.loader.foreign(file)
    entries = filter(None, context.loader.machine.variables.get("PYTHONPATH", "").split(os.pathsep))
    holders = (entry for entry in entries if is_under(file.path, environment.root_for(entry)))
    entry = None if environment.contains(file.path) else next(holders, None)
    cause = Cause(
        kind="variable" if entry else "other-machine" if foreign else "other-python",
        package=owner,
        actions=(unset_variable("PYTHONPATH", entry),) if entry else restore(owner, file.path),
        key=entry and ("PYTHONPATH", entry),
    )
    return ExtensionsIgnored(
        tuple(group),
        tag,
        foreign,
        entry,
        subject=file,
        reach=lead.reach,
        cause=cause,
        identity=(tag,),
        run=lead.run,
        source=lead.source,
    )
