"""An archive claims machines on which it cannot load."""

from collections.abc import Iterator

from symgraph.faults.causes.host_library import comes_with
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.faults.symptoms.packaging import packaging
from symgraph.model.groups import grouped
from symgraph.simulate.audit_facts import Audit, Demand, Fit
from symgraph.simulate.evidence import Reach


class FalseTag(Fault, frozen=True):
    fit: Fit


class NotPortable(FalseTag, frozen=True):
    """It claims any platform, and has compiled modules."""


class WrongMachine(FalseTag, frozen=True):
    """Its files are built for another processor or system."""


class TooNew(FalseTag, frozen=True):
    families: list[list[Demand]]


class NeedsNewerCpu(FalseTag, frozen=True):
    level: int


class NeedsOutsideLibraries(FalseTag, frozen=True):
    """Its `identity` is their names."""

    unlikely_suppliers: tuple[str, ...]


class UsesForbiddenSymbols(FalseTag, frozen=True):
    """Of a library that the tag promises."""


def find(context: Context) -> Iterator[Fault]:
    audit = context.evidence.audit
    if audit is None or (fit := audit.fit) is None:
        return
    platform, retag = fit.platform, packaging(audit, "change-tag")
    if not fit.is_claimed:
        for file in fit.extensions[:1]:
            yield NotPortable(
                fit, subject=file, reach=Reach.ENTRY, cause=retag, identity=(platform.tag,)
            )
        return
    for file in list(fit.strays)[:1]:
        yield WrongMachine(
            fit,
            subject=file,
            reach=Reach.ENTRY,
            cause=retag,
            identity=("machine", platform.machine),
        )
    if families := grouped(fit.excess, lambda demand: demand.family):
        families.sort(key=lambda demands: demands[0].family != "GLIBC")
        yield TooNew(
            fit,
            families,
            subject=families[0][0].file,
            reach=Reach.ENTRY if platform.version else Reach.CONDITIONAL,
            cause=retag,
            identity=tuple(demands[0].library or demands[0].label for demands in families),
            symbols=tuple(name for some in families for each in some for name in each.symbols),
        )
    for file in fit.newer_cpu[:1]:
        assert file.binary
        # A package may have a build for each level, and choose one as it runs.
        has_others = len(fit.newer_cpu) < len(context.evidence.files)
        is_needed = not (has_others and audit.imported.isdisjoint(fit.newer_cpu))
        yield NeedsNewerCpu(
            fit,
            file.binary.elf.isa_level,
            subject=file,
            reach=Reach.ENTRY if is_needed else Reach.CONDITIONAL,
            cause=retag,
            identity=("cpu", str(file.binary.elf.isa_level)),
        )
    for first in fit.forbidden[:1]:
        symbols = tuple(sorted({each.symbol for each in fit.forbidden}))
        yield UsesForbiddenSymbols(
            fit,
            subject=first.file,
            reach=Reach.ENTRY,
            cause=packaging(audit, "bundle-libraries"),
            identity=symbols,
            symbols=symbols,
        )
    for names in grouped(fit.outside, lambda n: (_reach(n, audit, fit), n in audit.doubtful)):
        yield NeedsOutsideLibraries(
            fit,
            tuple(audit.doubtful.get(names[0], ())),
            subject=fit.outside[names[0]][0],
            reach=_reach(names[0], audit, fit),
            cause=packaging(audit, "bundle-libraries"),
            identity=tuple(names),
        )


def _reach(library: str, audit: Audit, fit: Fit) -> Reach:
    if comes_with(library) or fit.platform.version is None:
        return Reach.UNREACHED
    return Reach.ENTRY if library in audit.vital else Reach.CONDITIONAL
