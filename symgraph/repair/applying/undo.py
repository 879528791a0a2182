"""Puts back what a fix changed, with no network and no package manager."""

from collections.abc import Callable
from functools import partial

from symgraph.model.errors import SymgraphError
from symgraph.model.text import listed
from symgraph.repair.applying.processes import signals_held
from symgraph.repair.applying.restore import Restored, changed_since, roll_back, undo_finished
from symgraph.repair.applying.saved import Progress, SavedFix, fixes_of, flush_disks, locked
from symgraph.repair.applying.snapshot import Snapshot

Say = Callable[[str], None]


def undo_last(prefix: str, agrees: Callable[[SavedFix], bool], say: Say) -> bool:
    """False if the user did not agree."""
    _last_fix(prefix)  # before a lock is made for a path that was mistyped
    with locked(prefix, say):
        saved = _last_fix(prefix)
        snapshot = Snapshot.read(saved.folder)
        if saved.progress is Progress.APPLIED:
            _require_undoable(saved, snapshot)
        if not agrees(saved):
            return False
        if saved.progress is Progress.APPLYING:
            finish_restore(saved, partial(roll_back, snapshot, is_later=True), say)
        else:
            saved.mark(Progress.UNDOING)
            finish_restore(saved, partial(undo_finished, snapshot, saved.started), say)
    return True


def finish_restore(saved: SavedFix, restore: Callable[[], Restored], say: Say) -> None:
    """The saved files go only once all is back on the disk."""
    with signals_held():
        try:
            result = restore()
        except OSError as error:
            raise SymgraphError(
                f"{error.filename}: {error.strerror}, so {saved.prefix} is only partly put back. "
                f"Mend that, and run `{saved.undo_command}`"
            ) from error
        flush_disks()
        saved.delete()
        if result.set_aside:
            say(f"Files that were not the fix's own have been moved to {result.set_aside}.")
        if result.lost:
            raise SymgraphError(
                f"{listed(result.lost)}: changed outside the plan, and cannot be put back. "
                "All else is as it was"
            )
        say(f"{saved.prefix} is as it was before the fix.")


def unfinished_fix(prefix: str) -> SavedFix | None:
    return next((fix for fix in fixes_of(prefix) if fix.progress is not Progress.APPLIED), None)


def require_finished(prefix: str) -> None:
    if saved := unfinished_fix(prefix):
        raise SymgraphError(f"{prefix}: may be half changed. First run `{saved.undo_command}`")


def _last_fix(prefix: str) -> SavedFix:
    for saved in fixes_of(prefix):
        return saved
    raise SymgraphError(f"{prefix}: there is no fix to undo")


def _require_undoable(saved: SavedFix, snapshot: Snapshot) -> None:
    if changed := changed_since(snapshot):
        raise SymgraphError(
            f"{listed(changed)}: changed since the fix of {saved.date}, so nothing was undone. "
            "Move your edited files away, or take back the later install, and try again"
        )
