"""The unit in which people install software, and so the unit in which findings speak."""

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
