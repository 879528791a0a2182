"""A package was compiled here, against a library that has been replaced since."""

import re

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, Mismatch, MissingLibrary, explains
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.host_library import version_on_host
from symgraph.model.action import rebuild

_LOCAL_WHEEL = re.compile(r"^Tag: \S+-linux_\w+\s*$", re.M)
"""No index accepts this tag, so pip built the wheel."""


class StaleBuild(Cause, frozen=True):
    kind = "stale-build"
    fix_even_as_warning = True

    installed: NativeFile
    """The version of the library that is there now."""

    def describe(self, words: Words) -> Wording:
        installed = words.file(self.installed)
        return Wording(
            [
                f"{self.package} was compiled against another version than the one here: "
                f"{installed}."
            ],
            words.by(f"compile {self.actions[0].package} again", self.actions[0]),
            [(self.installed, "is another version")],
        )


@explains(MissingLibrary, rank=740)
def _other_version(missing: MissingLibrary) -> Cause | None:
    context, stem = missing.context, missing.name.partition(".so.")[0]
    others = (f for f in context.other_versions(missing.name) if f"/{stem}.so" in f.path)
    installed = next(others, None) or version_on_host(missing)
    return _stale(missing.user, installed, context) if missing.user and installed else None


@explains(Mismatch, rank=900)
def _other_symbols(mismatch: Mismatch) -> Cause | None:
    context, owner = mismatch.context, mismatch.context.owner(mismatch.user)
    if owner is None or owner.manager != "R" or owner == context.owner(mismatch.provider):
        return None
    return _stale(mismatch.user, mismatch.provider, context)


def _stale(user: NativeFile, installed: NativeFile, context: Context) -> Cause | None:
    owner = context.owner(user)
    if owner is None or owner.manager == "conda":
        return None
    is_r = owner.manager == "R"
    if not (is_r or _LOCAL_WHEEL.search(context.requirements.record_text(owner, "WHEEL"))):
        return None
    action, key = rebuild(owner, user.path), ("rebuild", owner)
    return StaleBuild(installed, package=owner, actions=(action,), key=key)
