"""Indexes of wheels. Source packages are left out, since building one would run it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from unearth import collector
from unearth.fetchers import Fetcher
from unearth.link import SUPPORTED_HASHES, Link

from symgraph.environment.archives.archive import METADATA, Abi
from symgraph.environment.archives.platforms import Platform, System
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Markers, Pin, python_pins
from symgraph.model.package import Package
from symgraph.repair.indexes.client import Client, server_of
from symgraph.repair.indexes.downloads import Downloads, Shelf, open_member
from symgraph.repair.indexes.release import FetchError, Release
from symgraph.repair.indexes.settings import WheelSettings

_JSON = "application/vnd.pypi.simple.v1+json"
_MAX_PAGE_BYTES = 64 << 20
_MAX_METADATA_BYTES = 16 << 20
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_WINDOWS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}
_NEWEST = {System.GLIBC: (2, 50), System.MUSL: (1, 2), System.MACOS: (26, 0)}


class WheelIndex:
    def __init__(
        self,
        settings: WheelSettings,
        client: Client,
        shelf: Shelf,
        supported: Sequence[tags.Tag],
        markers: Markers,
    ) -> None:
        self.settings = settings
        self.downloads = Downloads(client, shelf)
        self._client = client
        self._ranks = {tag: rank for rank, tag in reversed(list(enumerate(supported)))}
        self._markers = markers
        self._releases: dict[str, list[Release]] = {}
        self._metadata: dict[Release, str] = {}
        self._pages: dict[str, list[Link]] = {}

    def releases(self, name: str) -> Sequence[Release]:
        """For each version, the one wheel that pip would take. Yanked files are left out."""
        name = canonical(name)
        if name not in self._releases:
            best: dict[Version, tuple[Any, Release]] = {}
            for link in self._links(name):
                if found := self._evaluate(link, name):
                    version, rank, release = found
                    if version not in best or rank > best[version][0]:
                        best[version] = (rank, release)
            self._releases[name] = [best[version][1] for version in sorted(best, reverse=True)]
        return self._releases[name]

    def release_at(self, url: str, name: str) -> Release | None:
        """The wheel that a package was installed from, if it suits the platform."""
        found = self._evaluate(Link(url), canonical(name))
        return found[2] if found else None

    def pins(self, release: Release) -> Sequence[Pin]:
        if release not in self._metadata:
            with self.downloads.open_zip(release) as wheel:
                records = [m for m in wheel.infolist() if METADATA.fullmatch(m.filename)]
                if len(records) != 1:
                    raise FetchError(f"{release.filename} is not a wheel: it needs one METADATA")
                with open_member(wheel, records[0]) as file:
                    self._metadata[release] = file.read(_MAX_METADATA_BYTES).decode(
                        errors="replace"
                    )
        return list(python_pins(release.package, self._metadata[release], self._markers))

    def file_names(self, release: Release) -> Sequence[str]:
        with self.downloads.open_zip(release) as wheel:
            return wheel.namelist()

    def version_key(self, version: str) -> Version:
        return Version(version)

    def _links(self, name: str) -> Iterator[Link]:
        """As in pip, one index that fails does not hide the others."""
        settings = self.settings
        own = settings.own_indexes.get(name)
        pages = [f"{index.rstrip('/')}/{name}/" for index in ([own] if own else settings.indexes)]
        for url in (*([] if own else settings.find_links), *pages):
            try:
                if url not in self._pages:
                    self._pages[url] = list(self._page(url, is_index=url in pages))
            except FetchError as error:
                if settings.first_index_only:
                    raise  # the next index may have a stranger's package of that name
                self._client.traffic.note(error)
                continue
            yield from self._pages[url]
            if settings.first_index_only and url in pages and self._pages[url]:
                return

    def _page(self, url: str, is_index: bool) -> Iterable[Link]:
        session = cast(Fetcher, self._client.session)
        try:
            link = Link(url) if "://" in url else Link.from_path(os.path.abspath(url))
            if link.is_file:
                return list(collector.collect_links_from_location(session, link, not is_index))
            if not collector.is_secure_origin(session, link):
                raise FetchError(f"{server_of(url)} uses plain HTTP, and is not a trusted host")
            with self._client.get(url, {"Accept": f"{_JSON}, text/html;q=0.1"}) as response:
                if response.status_code != 200:
                    return []
                content = self._client.read(response, "the list of releases", _MAX_PAGE_BYTES)
            kind = response.headers.get("content-type", "")
            page = collector.IndexPage(Link(str(response.url)), content, response.encoding, kind)
            parse = collector.parse_json_response if _JSON in kind else collector.parse_html_page
            return [link for link in parse(page) if link.parsed.scheme in ("http", "https")]
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise FetchError(f"{server_of(url)} gave no valid list of releases") from error

    def _evaluate(self, link: Link, name: str) -> tuple[Version, Any, Release] | None:
        with suppress(ValueError, TypeError, AttributeError):
            found, version, build, its_tags = parse_wheel_filename(link.filename)
            rank = min(self._ranks[tag] for tag in its_tags if tag in self._ranks)
            if found == name and link.yank_reason is None and self._suits_python(link):
                hashes = link.hashes or {link.hash_name or "": link.hash or ""}
                known = (kind for kind in ("sha256", *SUPPORTED_HASHES) if hashes.get(kind))
                release = Release(
                    package=Package(name, str(version), "pip"),
                    filename=link.filename,
                    url=link.url_without_fragment,
                    digest=next(((kind, str(hashes[kind])) for kind in known), None),
                )
                return version, (-rank, build), release
        return None

    def _suits_python(self, link: Link) -> bool:
        with suppress(ValueError):  # pip ignores a range that it cannot read
            allowed = SpecifierSet(link.requires_python or "")
            return not self._markers or self._markers[-1]["python_full_version"] in allowed
        return True


def supported_tags(platform: Platform, abi: Abi) -> list[tags.Tag]:
    """The tags that pip accepts there, best first."""
    short = f"cp{abi.version[0]}{abi.version[1]}"
    own = short + abi.threading + "m" * (abi.version < (3, 8))
    platforms = list(_platform_tags(platform))
    return [
        *tags.cpython_tags(abi.version, [own], platforms),
        *tags.compatible_tags(abi.version, short, platforms),
    ]


def _platform_tags(platform: Platform) -> Iterator[str]:
    machine = platform.machine
    if platform.system is System.WINDOWS:
        yield _WINDOWS.get(machine, machine)
        return
    major, minor = (*(platform.version or _NEWEST[platform.system]), 0)[:2]
    if platform.system is System.MACOS:
        yield from tags.mac_platforms((major, minor), machine.replace("aarch64", "arm64"))
        return
    family = "manylinux" if platform.system is System.GLIBC else "musllinux"
    for older in range(minor, -1, -1):
        yield f"{family}_{major}_{older}_{machine}"
        if family == "manylinux" and older in _OLD_MANYLINUX:
            yield f"{_OLD_MANYLINUX[older]}_{machine}"
    yield f"linux_{machine}"
