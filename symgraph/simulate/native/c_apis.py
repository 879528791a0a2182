"""Compares the installed and the needed release of C APIs that use no symbols, such as NumPy's."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from symgraph.binary.c_apis import CApi, c_apis
from symgraph.binary.record import Binary
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package
from symgraph.model.text import version_key
from symgraph.simulate.world import World


class ApiProvider(NamedTuple):
    api: CApi
    file: NativeFile
    has_new_abi: bool


def providers(world: World) -> Iterator[ApiProvider]:
    for api in c_apis():
        for module in api.modules if world.runtime else ():
            path = world.runtime.find_module(module) if world.runtime else None
            file = world.environment.files.open(path) if path else None
            if isinstance(file, NativeFile) and file.binary:
                yield ApiProvider(api, file, module == api.new_module)
                break


def release_needed(api: CApi, binary: Binary) -> str | None:
    """The oldest release of `api` that `binary` accepts."""
    texts = binary.texts
    level = dict(texts.api_levels).get(api.name, 0)
    return dict(texts.api_releases).get(api.name) or api.level.releases.get(level)


def unknown_levels(world: World, files: Iterable[NativeFile]) -> Iterator[Unchecked]:
    """The modules that may need a newer release than is installed, where we cannot be sure."""
    users = [file for file in files if file.binary and file.binary.texts.phrases]
    for api, provider, _ in providers(world) if users else ():
        package = world.environment.owner(provider)
        for file in users:
            is_own = package is not None and world.environment.owner(file) == package
            if file.binary and not is_own and _may_be_too_old(api, package, file.binary):
                reason = f"may need a newer {api.name} than the one that is installed"
                yield Unchecked(file.path, reason)


def _may_be_too_old(api: CApi, provider: Package | None, binary: Binary) -> bool:
    is_read = release_needed(api, binary) or api.name in dict(binary.texts.api_levels)
    if provider is None:  # no record gives the installed release
        return bool(is_read)
    return not is_read and any(
        set(limit.has) <= set(binary.texts.phrases)
        and version_key(provider.version) < version_key(limit.release)
        for limit in api.level.limits
    )
