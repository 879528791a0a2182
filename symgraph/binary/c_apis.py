"""The table of C APIs that leave no symbols, and what shows their versions in a file."""

from functools import cache

import msgspec

from symgraph.model.known import read_table


class Sign(msgspec.Struct, frozen=True):
    has: tuple[str, ...]
    lacks: str
    error: str = ""
    harm: str = ""


class Level(msgspec.Struct, frozen=True):
    has: str
    x86_64_call: str
    error: str
    releases: dict[int, str]


class CApi(msgspec.Struct, frozen=True, eq=False):
    name: str
    modules: tuple[str, ...]
    new_module: str
    old_abi: str
    old_releases: str
    last_old_release: str
    signs: tuple[Sign, ...]
    level: Level

    @property
    def phrases(self) -> set[str]:
        return {self.level.has, *(text for sign in self.signs for text in (*sign.has, sign.lacks))}


@cache
def c_apis() -> list[CApi]:
    return msgspec.convert(read_table(__package__, "c_apis.toml")["api"], list[CApi], str_keys=True)
