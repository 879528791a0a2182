"""An archive claims machines on which it cannot load."""

from collections.abc import Iterator

from symgraph.binary.demangle import demangle
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, items, roles
from symgraph.faults.causes.host_library import supplier_of
from symgraph.faults.causes.stated import packaging
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.model.text import dotted, listed
from symgraph.simulate.audit_facts import Audit, PlatformFit, VersionDemand
from symgraph.simulate.evidence import Reach


class FalseTag(Fault, frozen=True):
    rule = "platform-tag"

    fit: PlatformFit

    def _package(self) -> Package:
        assert self.cause.package
        return self.cause.package


class NotPortable(FalseTag, frozen=True):
    """It claims any platform, and has compiled modules."""

    def describe(self, words: Words) -> Wording:
        files, tag = self.fit.extensions, self.fit.platform.tag
        return Wording(
            [
                f"{self._package().name} is tagged {tag}, and has compiled modules",
                f"{words.files(files)} will load only as {files[0].content.target}.",
            ],
            "build it as a package for one platform",
            roles(files[1:], "is compiled too"),
        )


class WrongMachine(FalseTag, frozen=True):
    """Its files are built for another processor or system."""

    def describe(self, words: Words) -> Wording:
        ((file, reason), *rest), tag = self.fit.foreign_files.items(), self.fit.platform.tag
        builds = (file.binary, *file.binary.slices) if file.binary else ()
        if (meant := self.fit.platform.target) not in (targets := [b.target for b in builds]):
            reason = f"is built for {' and '.join(map(str, targets))}, and the tag means {meant}"
        return Wording(
            [
                f"{self._package().name} is tagged {tag}, and built for something else",
                f"{words.file(file)} {reason}.",
                f"The same goes for {words.files([other for other, _ in rest])}." if rest else None,
            ],
            f"build it with a compiler for {tag}, or tag it for what it is built for",
            rest,
        )


class TooNew(FalseTag, frozen=True):
    families: list[list[VersionDemand]]

    def describe(self, words: Words) -> Wording:
        fit, platform, package = self.fit, self.fit.platform, self._package()
        claim = f"is tagged {platform.tag}"
        fix = f"build it for the older system, or tag it {fit.oldest_tag}"
        if package.manager == "conda":
            system = f"{platform.system} {dotted(platform.version)}" if platform.version else None
            claim = f"declares {system or f'no {platform.system} version'}"
            fix = f"build it against an older sysroot or SDK, or require {fit.oldest_tag}"
        return Wording(
            [
                f"{package.name} {claim}, and needs {listed(self.identity)}",
                *(line for demands in self.families for line in _demand_lines(demands, fit, words)),
            ],
            fix,
            roles(
                (each.file for some in self.families for each in some), "also needs a newer system"
            ),
        )


class NeedsNewerCpu(FalseTag, frozen=True):
    level: int

    def describe(self, words: Words) -> Wording:
        fit, package, level = self.fit, self._package(), self.level
        fix = "build it and all that it links statically with -march=x86-64"
        if package.manager == "conda":
            fix += f", or require _x86_64-microarch-level >={level}"
        return Wording(
            [
                f"{package.name} is for {fit.platform.tag}, and needs an x86-64-v{level} processor",
                f"{words.files(fit.newer_cpu, 'need')} more than the oldest x86-64 processors "
                "have. "
                'On those, the loader says "CPU ISA level is lower than required".',
            ],
            fix,
            roles(fit.newer_cpu[1:], "also needs a newer processor"),
        )


class NeedsOutsideLibraries(FalseTag, frozen=True):
    """It needs libraries from outside the archive. `identity` holds their names."""

    unlikely_suppliers: tuple[str, ...]

    def describe(self, words: Words) -> Wording:
        fit, names = self.fit, self.identity
        files = list({file: None for name in names for file in fit.outside[name]})
        them, tag = "them" if names[1:] else "it", fit.platform.tag
        headline = f"{self._package().name} needs {listed(names)}, which a {tag} system may lack"
        related = roles(files[1:], "also needs a library from outside")
        if others := listed(self.unlikely_suppliers):
            return Wording(
                [
                    headline,
                    f"{words.files(files, 'need')} {them}. Nothing suggests that {others} would "
                    f"supply {them}.",
                ],
                f"bundle {them} with `auditwheel repair`, or name the dependency that has {them} "
                "with --with",
                related,
            )
        return Wording(
            [
                headline,
                f"{words.files(files, 'need')} {them}, and neither the wheel nor a declared "
                f"dependency has {them}.",
                "No import is known to fail because of this."
                if self.reach is Reach.CONDITIONAL
                else None,
            ],
            f"bundle {them} with `auditwheel repair`, or require the package that has {them}",
            related,
        )


class UsesForbiddenSymbols(FalseTag, frozen=True):
    """It uses symbols of an allowed library that not every such system exports."""

    def describe(self, words: Words) -> Wording:
        fit = self.fit
        files = list(dict.fromkeys(each.file for each in fit.forbidden))
        libraries = listed(list(dict.fromkeys(each.library for each in fit.forbidden)))
        untils = [each.until for each in fit.forbidden]
        return Wording(
            [
                f"{self._package().name} uses symbols that a {fit.platform.tag} system may lack",
                f"{words.files(files, 'need')} these of {libraries}, which only some systems "
                "export:",
                *items(self.symbols),
            ],
            "do without them, or "
            + (f"tag it {fit.oldest_tag}" if all(untils) else "link the library statically"),
            roles(files[1:], "uses them too"),
        )


def find(context: Context) -> Iterator[Fault]:
    audit = context.evidence.audit
    if audit is None or (fit := audit.fit) is None:
        return
    platform, retag = fit.platform, packaging(audit.package, "change-tag")
    if not fit.is_claimed:
        for file in fit.extensions[:1]:
            yield NotPortable(
                fit, subject=file, reach=Reach.ENTRY, cause=retag, identity=(platform.tag,)
            )
        return
    for file in list(fit.foreign_files)[:1]:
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
            cause=packaging(audit.package, "bundle-libraries"),
            identity=symbols,
            symbols=symbols,
        )
    for names in grouped(fit.outside, lambda n: (_reach(n, audit, fit), n in audit.doubtful)):
        yield NeedsOutsideLibraries(
            fit,
            tuple(audit.doubtful.get(names[0], ())),
            subject=fit.outside[names[0]][0],
            reach=_reach(names[0], audit, fit),
            cause=packaging(audit.package, "bundle-libraries"),
            identity=tuple(names),
        )


def _reach(library: str, audit: Audit, fit: PlatformFit) -> Reach:
    if supplier_of(library) or fit.platform.version is None:
        return Reach.UNREACHED
    return Reach.ENTRY if library in audit.vital else Reach.CONDITIONAL


def _demand_lines(demands: list[VersionDemand], fit: PlatformFit, words: Words) -> list[str]:
    files = list(dict.fromkeys(demand.file for demand in demands))
    family, allowed = demands[0].family, dotted(fit.allowed[demands[0].family])
    limit = f"{family} symbols" if allowed == "0" else f"a newer {family} than {allowed}"
    needs = {
        f"{demangle(name)}@{demand.marker or demand.label}"
        if name
        else str(demand.library or demand.marker): None
        for demand in demands
        for name in demand.symbols or ([""] if demand.library or demand.marker else [])
    }
    return [
        f"{words.files(files, 'need')} {limit}{' for these:' if needs else '.'}",
        *items([*needs]),
    ]
