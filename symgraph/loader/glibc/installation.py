"""One glibc, with all that is remembered from one of its processes to the next."""

from symgraph.environment.files import NativeFile
from symgraph.loader.glibc.binding import Binder
from symgraph.loader.glibc.host import Host
from symgraph.loader.glibc.order import Links
from symgraph.loader.glibc.relocation import Relocator
from symgraph.loader.glibc.search import Search
from symgraph.loader.glibc.verify import Refusal
from symgraph.loader.glibc.versions import Versions
from symgraph.loader.image import Image, Link


class Installation:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.search = Search(host)
        self.versions = Versions(host)
        self.binder = Binder(dynamic_weak="LD_DYNAMIC_WEAK" in host.machine.variables)
        self.relocator = Relocator(host, self.versions, self.binder)
        self.refusals: dict[tuple[NativeFile, bool], Refusal | None] = {}
        self._content: dict[tuple[object, ...], bool] = {}

    def doubtful(self, mapped: Links) -> list[Image]:
        """The images whose direct dependencies may not give them every version and symbol.

        A file meets the same dependencies in most processes, and is then not looked at again.
        """
        found = []
        for image, links in mapped.items():
            key = image.file, *[link.image.file if link.image else link.via for link in links]
            if key not in self._content:
                self._content[key] = self._is_content(image, links)
            if not self._content[key]:
                found.append(image)
        return found

    def _is_content(self, image: Image, links: tuple[Link, ...]) -> bool:
        if any(link.image is None for link in links):
            return False
        complains = any(self.versions.check(image, links, {}))
        return not complains and self.relocator.is_content_with(image, links)
