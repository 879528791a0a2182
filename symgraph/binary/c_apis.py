"""C APIs that use pointers, not symbols, and the strings that show their version."""

from functools import cache

import msgspec

from symgraph.model.known import read_table


class OldAbiSign(msgspec.Struct, frozen=True):
    has: tuple[str, ...]
    lacks: str
    error: str = ""
    harm: str = ""


class ReleaseLimit(msgspec.Struct, frozen=True):
    has: tuple[str, ...]
    release: str


class ApiLevel(msgspec.Struct, frozen=True):
    has: str
    before_release: str
    entry: int
    error: str
    releases: dict[int, str]
    limits: tuple[ReleaseLimit, ...]


class CApi(msgspec.Struct, frozen=True, eq=False):
    name: str
    modules: tuple[str, ...]
    new_module: str
    old_abi: str
    old_releases: str
    last_old_release: str
    signs: tuple[OldAbiSign, ...]
    level: ApiLevel

    @property
    def phrases(self) -> set[str]:
        signs = (text for sign in self.signs for text in (*sign.has, sign.lacks))
        return {self.level.has, *signs, *(text for each in self.level.limits for text in each.has)}


@cache
def c_apis() -> list[CApi]:
    return msgspec.convert(read_table(__package__, "c_apis.toml")["api"], list[CApi], str_keys=True)
