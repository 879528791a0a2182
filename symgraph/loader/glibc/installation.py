"""One glibc, with the results that all its processes share."""

from functools import cache

from symgraph.loader.glibc.binding import GlibcBinder
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.glibc.relocation import Relocator
from symgraph.loader.glibc.search import GlibcSearch
from symgraph.loader.glibc.verify import refusal
from symgraph.loader.glibc.versions import Versions
from symgraph.loader.image import Image, Link, Links


class GlibcInstallation:
    def __init__(self, host: GlibcHost) -> None:
        self.host = host
        self.search = GlibcSearch(host)
        self.versions = Versions(host)
        self.binder = GlibcBinder(dynamic_weak="LD_DYNAMIC_WEAK" in host.machine.variables)
        self.relocator = Relocator(host, self.versions, self.binder)
        self.refusal = cache(lambda file, in_dlopen: refusal(file, host, in_dlopen))
        self._satisfied: dict[tuple[object, ...], bool] = {}

    def needing_lookup(self, mapped: Links, program: Image) -> list[Image]:
        """The images that may lack a version or a symbol, given their dependencies and `program`.

        A file has the same dependencies in most processes, so the answer is cached.
        """
        found = []
        for image, links in mapped.items():
            key = image.file, *[link.image.file if link.image else link.via for link in links]
            is_satisfied = self._satisfied.get(key)
            if is_satisfied is None:
                is_satisfied = self._satisfied[key] = self._is_satisfied(image, links, None)
            if not is_satisfied:
                key = (*key, "in", program.file)
                if key not in self._satisfied:
                    self._satisfied[key] = self._is_satisfied(image, links, program)
                if not self._satisfied[key]:
                    found.append(image)
        return found

    def _is_satisfied(self, image: Image, links: tuple[Link, ...], program: Image | None) -> bool:
        if any(link.image is None for link in links):
            return False
        return self.relocator.is_satisfied_by(image, links, program) and not any(
            self.versions.check(image, links, {})
        )
