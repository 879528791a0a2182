"""The rules, in the order in which findings of equal severity are shown: causes before effects."""

from symgraph.diagnosis.interrupted_load import LoadInterrupted
from symgraph.diagnosis.logged_mismatch import LoggedMismatch
from symgraph.diagnosis.symptom import Symptom
from symgraph.diagnosis.symptoms.api_mismatch import ApiMismatch
from symgraph.diagnosis.symptoms.checked_version import VersionChecked
from symgraph.diagnosis.symptoms.clobbered_file import FilesClobbered
from symgraph.diagnosis.symptoms.command_cannot_start import CommandCannotStart
from symgraph.diagnosis.symptoms.duplicate_provider import CodeDuplicated, CodeInterposed
from symgraph.diagnosis.symptoms.duplicate_runtime import RuntimeDuplicated
from symgraph.diagnosis.symptoms.executable_stack import StackRefused
from symgraph.diagnosis.symptoms.failed_lookup import LookupFails
from symgraph.diagnosis.symptoms.foreign_plugin import ForeignPlugin
from symgraph.diagnosis.symptoms.host_too_old import NewerHostNeeded
from symgraph.diagnosis.symptoms.missing_file import BuildIncomplete, ImportFails, LibrariesDeleted
from symgraph.diagnosis.symptoms.missing_library import LibrariesMissing
from symgraph.diagnosis.symptoms.missing_version import VersionsMissing
from symgraph.diagnosis.symptoms.named_library import NamedLibrariesMissing
from symgraph.diagnosis.symptoms.needs_preload import PreloadNeeded
from symgraph.diagnosis.symptoms.packaging import (
    DependencyUndeclared,
    DependencyUnused,
    RangeTooLoose,
    SymbolsLeaked,
)
from symgraph.diagnosis.symptoms.platform_tag import FalseTag
from symgraph.diagnosis.symptoms.shadowed_library import CopyInDoubt, LibraryShadowed
from symgraph.diagnosis.symptoms.split_library import LibrarySplit
from symgraph.diagnosis.symptoms.stale_rpath import SearchPathStale
from symgraph.diagnosis.symptoms.static_tls import StaticTlsFull
from symgraph.diagnosis.symptoms.undefined_symbol import SymbolsUndefined
from symgraph.diagnosis.symptoms.unloadable_file import ExtensionsIgnored, FilesRefused
from symgraph.model.errors import SymgraphError

RULES: dict[str, tuple[type[Symptom], ...]] = {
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
