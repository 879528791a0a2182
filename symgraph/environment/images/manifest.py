"""Which layers make up an image, and how it starts: the JSON files of OCI and `docker save`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.target import this_machine

DOCKER_INDEX, OCI_INDEX = "/manifest.json", "/index.json"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MAX_MANIFESTS = 1000

Read = Callable[[str], bytes | None]
"""Gives a JSON file of the image, if it is there."""
_T = TypeVar("_T")


class Start(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    working_dir: str | None = None
    user: str | None = None


class Config(msgspec.Struct):
    os: str = "linux"
    architecture: str = ""
    config: Start | None = None


class _Saved(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None


class _Descriptor(msgspec.Struct):
    digest: str

    @property
    def path(self) -> str:
        return "/blobs/" + self.digest.replace(":", "/")


class _Manifest(msgspec.Struct):
    """Of one image, or an index of others."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None


class Manifest(NamedTuple):
    config: Config
    layers: tuple[str, ...]


def choose_manifest(read: Read) -> Manifest:
    """Of an image that is built for several processors, the build for this machine's."""
    if read(DOCKER_INDEX):
        saved = _decode(DOCKER_INDEX, list[_Saved], read)
        listed = {each.config: tuple(each.layers or ()) for each in saved}
    else:
        listed = dict(_oci_images(read))
    every = [Manifest(_decode(path, Config, read), layers) for path, layers in listed.items()]
    # A record of how the image was built is stored like an image, for the system "unknown".
    images = [each for each in every if each.config.os == "linux"]
    if not images:
        raise RefusedError("holds no image for Linux")
    machine = this_machine().machine
    own = [i for i in images if i.config.architecture == _ARCHITECTURES.get(machine, machine)]
    if len(own or images) > 1:
        raise RefusedError(f"holds {len(images)} images: save only the one to scan")
    return (own or images)[0]


def _oci_images(read: Read) -> Iterator[tuple[str, tuple[str, ...]]]:
    if not read(OCI_INDEX):
        raise RefusedError("is not a container image: it has no manifest.json or index.json")
    paths = [OCI_INDEX]
    for path in paths:
        manifest = _decode(path, _Manifest, read)
        # An index may list builds for other processors that were not saved.
        paths += (each.path for each in manifest.manifests or () if read(each.path))
        if len(paths) > _MAX_MANIFESTS:
            raise RefusedError(f"has more than the limit of {_MAX_MANIFESTS:,} manifests")
        if manifest.config:
            yield manifest.config.path, tuple(layer.path for layer in manifest.layers or ())


def _decode(path: str, shape: type[_T], read: Read) -> _T:
    if (text := read(path)) is None:
        raise RefusedError(f"is incomplete: it lacks {path.lstrip('/')}")
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(f"has a damaged {path.lstrip('/')}: {error}") from error
