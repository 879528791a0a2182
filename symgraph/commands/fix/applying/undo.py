"""Puts back what a fix changed, with no network and no package manager."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from symgraph.commands.fix.applying.processes import signals_held
from symgraph.commands.fix.applying.restore import Restored, changed_since, roll_back, undo_finished
from symgraph.commands.fix.applying.saved import FixStatus, SavedFix, fixes_of, locked
from symgraph.commands.fix.applying.snapshot import Snapshot
from symgraph.commands.fix.solving.inventory import Inventory
from symgraph.environment.filesystem import is_under
from symgraph.environment.overlay import Changes
from symgraph.environment.requirements import Pin
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.model.text import listed
from symgraph.simulate.opening import open_world

Say = Callable[[str], None]


def undo_last(prefix: str, agrees: Callable[[SavedFix], bool], say: Say) -> bool:
    """False if the user did not agree."""
    _last_fix(prefix)  # before a lock is made for a path that was mistyped
    with locked(prefix, say):
        saved = _last_fix(prefix)
        snapshot = Snapshot.read(saved.folder)
        if saved.progress is FixStatus.APPLIED:
            _require_undoable(saved, snapshot)
        if not agrees(saved):
            return False
        if saved.progress is FixStatus.APPLYING:
            finish_restore(saved, partial(roll_back, snapshot, is_later=True), say)
        else:
            saved.mark(FixStatus.UNDOING)
            finish_restore(saved, partial(undo_finished, snapshot, saved.started), say)
    return True


def finish_restore(saved: SavedFix, restore: Callable[[], Restored], say: Say) -> None:
    """Run `restore`, and delete the saved files only after everything is back on the disk."""
    with signals_held():
        try:
            result = restore()
        except OSError as error:
            raise SymgraphError(
                f"{error.filename}: {error.strerror}, so {saved.prefix} is only partly put back. "
                f"Mend that, and run `{saved.undo_command}`"
            ) from error
        saved.flush()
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
    return next((fix for fix in fixes_of(prefix) if fix.progress is not FixStatus.APPLIED), None)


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
    for pin in list(_pins_an_undo_breaks(saved, snapshot)):
        raise SymgraphError(
            f"{pin.requirer} was installed after the fix, and requires {pin}. An undo would break "
            f"that, so nothing was undone. Remove {pin.requirer.name} first"
        )


def _pins_an_undo_breaks(saved: SavedFix, snapshot: Snapshot) -> Iterator[Pin]:
    """The requirements of later packages that hold now, and would not after an undo."""
    old = {p: str(snapshot.kept(p)) for p, entry in snapshot.before.items() if entry.is_file}
    new = [path for path, entry in snapshot.after.items() if entry and not entry.is_folder]
    options = Options(variables=os.environ, jobs=0)
    with (
        suppress(SymgraphError),  # an environment that cannot be read has no such needs
        open_world([saved.prefix], options) as now,
        open_world([saved.prefix], options, changes=Changes(old, new)) as then,
    ):
        today = Inventory(now.environment)
        for pin in Inventory(then.environment).broken:
            record = today.requirements.record_path(pin.requirer) or ""
            is_others = record and not any(is_under(path, record) for path in snapshot.after)
            if is_others and os.path.getmtime(record) > saved.started and today.holds(pin):
                yield pin
