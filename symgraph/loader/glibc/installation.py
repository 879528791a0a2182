"""One glibc, with all that is remembered from one of its processes to the next."""

from functools import cache

from symgraph.loader.glibc.binding import Binder
from symgraph.loader.glibc.host import Host
from symgraph.loader.glibc.order import Links
from symgraph.loader.glibc.relocation import Relocator
from symgraph.loader.glibc.search import Search
from symgraph.loader.glibc.verify import refusal
from symgraph.loader.glibc.versions import Versions
from symgraph.loader.image import Image, Link


class Installation:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.search = Search(host)
        self.versions = Versions(host)
        self.binder = Binder(dynamic_weak="LD_DYNAMIC_WEAK" in host.machine.variables)
        self.relocator = Relocator(host, self.versions, self.binder)
        self.refusal = cache(lambda file, in_dlopen: refusal(file, host, in_dlopen))
        self._content: dict[tuple[object, ...], bool] = {}

    def doubtful(self, mapped: Links, program: Image) -> list[Image]:
        """The images that may lack a version or a symbol, given their dependencies and `program`.

        A file meets the same dependencies in most processes, and is then not looked at again.
        """
        found = []
        for image, links in mapped.items():
            key = image.file, *[link.image.file if link.image else link.via for link in links]
            is_content = self._content.get(key)
            if is_content is None:
                is_content = self._content[key] = self._is_content(image, links, None)
            if not is_content:
                key = (*key, "in", program.file)
                if key not in self._content:
                    self._content[key] = self._is_content(image, links, program)
                if not self._content[key]:
                    found.append(image)
        return found

    def _is_content(self, image: Image, links: tuple[Link, ...], program: Image | None) -> bool:
        if any(link.image is None for link in links):
            return False
        return self.relocator.is_content_with(image, links, program) and not any(
            self.versions.check(image, links, {})
        )
