"""Which layers make up an image, and how it starts: the JSON files of OCI and `docker save`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.target import this_machine

DOCKER_INDEX, OCI_INDEX = "/manifest.json", "/index.json"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_PLAIN_VARIANTS = ("", "v1", "v8")
"""What amd64 and arm64 mean with no variant."""
_MAX_MANIFESTS = 1000
# The ends of OCI's and Docker's media types.
_MANIFESTS = ("image.index.v1+json", "image.manifest.v1+json", "list.v2+json", "manifest.v2+json")
_CONFIGS = ("image.config.v1+json", "container.image.v1+json")

ReadBlob = Callable[[str], bytes | None]
"""Gives a JSON file of the image, if it is there."""
_T = TypeVar("_T")


class Start(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    working_dir: str | None = None
    user: str | None = None


class _BuildPlatform(msgspec.Struct):
    os: str = "linux"
    architecture: str = ""
    variant: str = ""


class _Digests(msgspec.Struct):
    diff_ids: list[str] | None = None


class ImageConfig(_BuildPlatform):
    config: Start | None = None
    rootfs: _Digests | None = None


class _Saved(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None


class _Descriptor(msgspec.Struct, rename="camel"):
    digest: str
    media_type: str = ""
    platform: _BuildPlatform | None = None

    @property
    def path(self) -> str:
        return "/blobs/" + self.digest.replace(":", "/")

    def may_be(self, kinds: tuple[str, ...]) -> bool:
        return not self.media_type or self.media_type.endswith(kinds)


class _ManifestFile(msgspec.Struct):
    """The manifest of one image, or an index of other manifests."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None


class Manifest(NamedTuple):
    config: ImageConfig
    layers: tuple[str, ...]
    other_builds: tuple[str, ...] = ()

    @property
    def platform(self) -> str:
        variant = "" if self.config.variant in _PLAIN_VARIANTS else f"/{self.config.variant}"
        return self.config.architecture + variant


def choose_manifest(read: ReadBlob) -> Manifest:
    """Choose the first build for this machine's processor, or else the first build."""
    if read(DOCKER_INDEX):
        saved = _decode(DOCKER_INDEX, list[_Saved], read)
        listed = {each.config: tuple(each.layers or ()) for each in saved}
        every = [
            Manifest(_decode(path, ImageConfig, read), layers) for path, layers in listed.items()
        ]
    else:
        every = list(_oci_images(read))
    images = [each for each in every if each.config.os == "linux"]
    if not images:
        raise RefusedError("holds no image for Linux")
    machine = this_machine().machine
    own = _ARCHITECTURES.get(machine, machine)
    chosen = min(images, key=lambda each: (each.config.architecture != own, each.platform != own))
    others = [each.platform for each in images if each is not chosen]
    if chosen.platform in others:
        raise RefusedError(f"holds {len(images)} images: save only the one to scan")
    return chosen._replace(other_builds=tuple(dict.fromkeys(others)))


def _oci_images(read: ReadBlob) -> Iterator[Manifest]:
    """The images in an OCI index, without signatures and attestations, which look like images."""
    if not read(OCI_INDEX):
        raise RefusedError("is not a container image: it has no manifest.json or index.json")
    pending: list[tuple[str, _BuildPlatform | None]] = [(OCI_INDEX, None)]
    seen = set()
    for path, platform in pending:
        manifest = _decode(path, _ManifestFile, read)
        pending += (
            (each.path, each.platform)
            for each in manifest.manifests or ()
            if each.may_be(_MANIFESTS) and (each.platform or _BuildPlatform()).os == "linux"
            if read(each.path)  # an index may list builds that were not saved
        )
        if len(pending) > _MAX_MANIFESTS:
            raise RefusedError(f"has more than the limit of {_MAX_MANIFESTS:,} manifests")
        layers = manifest.layers or []
        is_attestation = layers and all(each.media_type.endswith("json") for each in layers)
        if manifest.config and manifest.config.may_be(_CONFIGS) and not is_attestation:
            config = _decode(manifest.config.path, ImageConfig, read)
            config.variant = config.variant or (platform.variant if platform else "")
            # an image may have several tags
            if (key := (manifest.config.path, config.variant)) not in seen:
                seen.add(key)
                yield Manifest(config, tuple(layer.path for layer in layers))


def _decode(path: str, shape: type[_T], read: ReadBlob) -> _T:
    if (text := read(path)) is None:
        raise RefusedError(f"is incomplete: it lacks {path.lstrip('/')}")
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(f"has a damaged {path.lstrip('/')}: {error}") from error
