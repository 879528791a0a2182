"""The rules, in the order in which findings of equal severity are shown: causes before effects."""

from symgraph.faults.fault import Fault
from symgraph.faults.symptoms.api_mismatch import ApiMismatch
from symgraph.faults.symptoms.checked_version import VersionChecked
from symgraph.faults.symptoms.clobbered_file import FilesClobbered
from symgraph.faults.symptoms.command_cannot_start import CommandCannotStart
from symgraph.faults.symptoms.duplicate_provider import CodeDuplicated, CodeInterposed
from symgraph.faults.symptoms.duplicate_runtime import RuntimeDuplicated
from symgraph.faults.symptoms.executable_stack import StackRefused
from symgraph.faults.symptoms.failed_lookup import LookupFails
from symgraph.faults.symptoms.foreign_plugin import ForeignPlugin
from symgraph.faults.symptoms.host_too_old import NewerHostNeeded
from symgraph.faults.symptoms.interrupted_load import LoadInterrupted
from symgraph.faults.symptoms.logged_mismatch import LoggedMismatch
from symgraph.faults.symptoms.missing_file import BuildIncomplete, ImportFails, LibrariesDeleted
from symgraph.faults.symptoms.missing_library import LibrariesMissing
from symgraph.faults.symptoms.missing_version import VersionsMissing
from symgraph.faults.symptoms.named_library import NamedLibrariesMissing
from symgraph.faults.symptoms.needs_preload import PreloadNeeded
from symgraph.faults.symptoms.packaging import (
    DependencyUndeclared,
    DependencyUnused,
    RangeTooLoose,
    SymbolsLeaked,
)
from symgraph.faults.symptoms.platform_tag import FalseTag
from symgraph.faults.symptoms.shadowed_library import CopyInDoubt, LibraryShadowed
from symgraph.faults.symptoms.split_library import LibrarySplit
from symgraph.faults.symptoms.stale_rpath import SearchPathStale
from symgraph.faults.symptoms.static_tls import StaticTlsFull
from symgraph.faults.symptoms.undefined_symbol import SymbolsUndefined
from symgraph.faults.symptoms.unloadable_file import ExtensionsIgnored, FilesRefused
from symgraph.model.errors import SymgraphError

RULES: dict[str, tuple[type[Fault], ...]] = {
    "platform-tag": (FalseTag,),
    "unloadable-file": (FilesRefused, ExtensionsIgnored, LoadInterrupted, CommandCannotStart),
    "host-too-old": (NewerHostNeeded,),
    "shadowed-library": (LibraryShadowed, CopyInDoubt, LibrarySplit, ForeignPlugin, VersionChecked),
    "undefined-symbol": (SymbolsUndefined,),
    "missing-version": (VersionsMissing,),
    "api-mismatch": (ApiMismatch, LoggedMismatch),
    "missing-library": (
        LibrariesMissing,
        NamedLibrariesMissing,
        LookupFails,
        LibrariesDeleted,
        ImportFails,
        BuildIncomplete,
    ),
    "executable-stack": (StackRefused,),
    "static-tls": (StaticTlsFull,),
    "clobbered-file": (FilesClobbered,),
    "duplicate-provider": (CodeInterposed, CodeDuplicated),
    "needs-preload": (PreloadNeeded,),
    "duplicate-runtime": (RuntimeDuplicated,),
    "undeclared-dependency": (DependencyUndeclared,),
    "loose-requirement": (RangeTooLoose,),
    "leaked-symbols": (SymbolsLeaked,),
    "unused-dependency": (DependencyUnused,),
    "stale-rpath": (SearchPathStale,),
}


def known_rule(name: str) -> str:
    if name not in RULES:
        raise SymgraphError(f"{name}: no such rule. The rules are {', '.join(sorted(RULES))}")
    return name
