"""The file was built for a GPU build of another package, and a different build is installed."""

import re
from functools import cache

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, MissingLibrary, either, explains
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import install, manual
from symgraph.model.known import read_table
from symgraph.model.package import Package


class OtherVariant(Cause, frozen=True):
    kind = "other-variant"
    fix_even_as_warning = True

    user: NativeFile
    variant: str
    name: str
    """The library that only that variant has."""
    plain: NativeFile
    """Its counterpart in the build that is installed."""

    def describe(self, words: Words) -> Wording:
        who, whom, variant = words.who(self.user), words.who(self.plain), self.variant
        fixes = [f"install the build of {who} that matches", f"a build of {whom} for {variant}"]
        if len(self.actions) == len(fixes):
            fixes = [words.by(*pair) for pair in zip(fixes, self.actions, strict=True)]
        return Wording(
            [
                f"{words.owner(self.user) or who} is a build for {variant}, and {self.package} "
                f"is not: it has {words.path(self.plain)}, but no {self.name}."
            ],
            ", or ".join(fixes),
            [(self.plain, "is of another variant")],
        )


@explains(MissingLibrary, rank=700)
def other_variant(missing: MissingLibrary) -> Cause | None:
    """This also explains the file's other missing libraries, such as the GPU runtime."""
    user, context = missing.user, missing.context
    if user is None or user.binary is None:
        return None
    for dependency in user.binary.dependencies:
        found = _pattern().fullmatch(dependency.name)
        if found is None or context.environment.paths_named(dependency.name):
            continue
        stem, word, suffix = found.groups()
        for name in (f"{stem}{suffix}", f"{stem}_cpu{suffix}"):
            for plain in context.environment.files_named(name):
                provider = context.owner(plain)
                if (
                    provider
                    and provider != missing.package
                    and not _has_variant(provider, word, context)
                ):
                    return _cause(missing.package, user, word, dependency.name, plain, provider)
    return None


def _cause(
    package: Package | None,
    user: NativeFile,
    word: str,
    name: str,
    plain: NativeFile,
    provider: Package,
) -> Cause:
    release, _, label = provider.version.partition("+")
    own_release, _, own_label = package.version.partition("+") if package else ("", "", "")
    actions = either(manual("matching-variant", plain.path))
    if package and label and label != own_label:
        # Only `===` excludes the same release with a local label, such as +cpu.
        wanted = f"=={release}+{own_label}" if own_label else f"==={release}"
        actions = either(
            install(package.name, package.manager, f"=={own_release}+{label}"),
            install(provider.name, provider.manager, wanted),
        )
    return OtherVariant(
        user,
        _variants()[word],
        name,
        plain,
        package=provider,
        actions=actions,
        key=("variant", provider.name, package or user),
    )


def _has_variant(package: Package, word: str, context: Context) -> bool:
    """Whether `package` has a library of this variant.

    If so, the variant is right, and the version is wrong or a file is gone.
    """
    record = context.ownership.installed.get(package)
    names = (
        (_pattern().fullmatch(path.rpartition("/")[2]) for path in record.files) if record else ()
    )
    return any(found and found[2] == word for found in names)


@cache
def _variants() -> dict[str, str]:
    return dict(read_table(__package__, "library_families.toml")["variants"])


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(rf"(.+?)[_-]({'|'.join(_variants())})(?:_\w+)?(\.(?:so[.\d]*|dylib|dll))")
