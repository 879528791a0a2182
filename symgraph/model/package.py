"""A package: what users install, and what findings name."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Package:
    """An installed or archived package."""

    name: str
    version: str
    manager: str
    """What installed it: `conda`, `R`, or a Python installer such as `pip`, `uv` or `poetry`."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
