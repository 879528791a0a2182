"""The indexes that the user has configured for pip, uv or Poetry, read as those tools read them."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from symgraph.environment.records import canonical
from symgraph.model.errors import SymgraphError

PYPI = "https://pypi.org/simple"

Variables = Mapping[str, str]


@dataclass(kw_only=True, repr=False)
class Connection:
    """How to reach the servers. Proxies in the shell's variables and `.netrc` always apply."""

    certificates: str | bool = True
    """A file or folder of trusted certificates, or whether to check with the system's."""
    client_certificate: str | None = None
    proxy: str | None = None
    trusted_hosts: list[str] = field(default_factory=list)
    timeout: float = 15


@dataclass(kw_only=True, repr=False)
class WheelSettings:
    indexes: list[str]
    find_links: list[str] = field(default_factory=list)
    first_index_only: bool = False
    """uv takes a package only from the first index that has it."""
    own_indexes: dict[str, str] = field(default_factory=dict)
    """The packages that come from one index only, by canonical name."""
    pins: list[str] = field(default_factory=list)
    """The user's own, from constraint files and from the project."""
    connection: Connection = field(default_factory=Connection)


def wheel_settings(
    tool: str, variables: Variables, prefix: str | None = None, project: str | None = None
) -> WheelSettings:
    """`tool` is `pip`, `uv` or `poetry`, and `project` the folder with its `pyproject.toml`."""
    path = os.path.join(project, "pyproject.toml") if project else ""
    try:
        pyproject = read_toml(path)
        if tool == "uv":
            settings = _uv(variables, project, pyproject.get("tool", {}).get("uv", {}))
        elif tool == "poetry":
            settings = _poetry(variables, pyproject.get("tool", {}).get("poetry", {}))
        else:
            settings = _pip(variables, prefix)
        settings.pins += map(str, pyproject.get("project", {}).get("dependencies", ()))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise SymgraphError(f"a setting of {tool} is missing, or of the wrong kind") from error
    return settings


def read_settings(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace") if os.path.isfile(path) else ""
    except OSError as error:
        raise SymgraphError(f"{path}: {error.strerror}") from error


def read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_settings(path))
    except ValueError as error:
        raise SymgraphError(f"{path}: is not valid TOML: {error}") from error


def home(variables: Variables) -> str:
    return variables.get("HOME") or os.path.expanduser("~")


def config_home(variables: Variables) -> str:
    if sys.platform == "win32":
        return variables.get("APPDATA", "")
    return variables.get("XDG_CONFIG_HOME") or os.path.join(home(variables), ".config")


def _pip(variables: Variables, prefix: str | None) -> WheelSettings:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files(variables, prefix):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_settings(path))
        except configparser.Error as error:  # whose text may quote a password
            raise SymgraphError(f"{path}: is not a valid settings file for pip") from error
        for name in filter(parser.has_section, sections):
            sections[name] |= {k.lstrip("-").replace("_", "-"): v for k, v in parser.items(name)}
    values = sections["global"] | sections["install"]
    for name, value in variables.items():
        if name.startswith("PIP_") and value:
            values[name[4:].lower().replace("_", "-")] = value

    def many(key: str) -> list[str]:
        return values.get(key, "").split()

    indexes = [*(many("index-url") or [PYPI]), *many("extra-index-url")]
    return WheelSettings(
        indexes=[] if _is_true(values.get("no-index")) else indexes,
        find_links=many("find-links"),
        pins=[line for path in many("constraint") for line in _requirement_lines(path)],
        connection=Connection(
            certificates=values.get("cert") or variables.get("REQUESTS_CA_BUNDLE") or True,
            client_certificate=values.get("client-cert"),
            proxy=values.get("proxy"),
            trusted_hosts=many("trusted-host"),
            timeout=float(values.get("default-timeout") or values.get("timeout") or 15),
        ),
    )


def _pip_files(variables: Variables, prefix: str | None) -> list[str]:
    """Later files win."""
    named = variables.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    folders = [platformdirs.site_config_dir("pip", False)]
    if sys.platform == "linux":
        shared = variables.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
        folders = [*(os.path.join(folder, "pip") for folder in shared), "/etc"]
    if not os.path.isfile(named):
        folders += [os.path.join(home(variables), ".pip")]
        folders += [os.path.join(config_home(variables), "pip")]
        folders += [platformdirs.user_config_dir("pip")] if sys.platform == "darwin" else []
    return [*(os.path.join(folder, name) for folder in filter(None, [*folders, prefix])), named]


def _uv(variables: Variables, project: str | None, own: dict[str, Any]) -> WheelSettings:
    def many(name: str) -> list[str]:
        return variables.get(name, "").split()

    shell = {
        "index": [{"url": re.sub(r"^[\w.-]+=", "", url)} for url in many("UV_INDEX")],
        "extra-index-url": many("UV_EXTRA_INDEX_URL"),
        "index-url": variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL"),
        "find-links": [*filter(None, variables.get("UV_FIND_LINKS", "").split(","))],
        "allow-insecure-host": many("UV_INSECURE_HOST"),
    }
    files = [os.path.join(config_home(variables), "uv", "uv.toml"), "/etc/uv/uv.toml"]
    local = (project and read_toml(os.path.join(project, "uv.toml"))) or own
    tables = [local, *map(read_toml, files)]
    if named := variables.get("UV_CONFIG_FILE"):
        tables = [read_toml(named)]
    elif _is_true(variables.get("UV_NO_CONFIG")):
        tables = []
    # Earlier tables win. [pip] is for `uv pip`, which is not used on a project.
    tables = [shell, *(t if project else t | t.get("pip", {}) for t in tables)]

    def joined(key: str) -> list[Any]:
        return [item for table in tables for item in table.get(key, ())]

    def url(index: dict[str, Any]) -> str:
        return _with_login(index, variables, "UV_INDEX_{}")

    listed = [index for index in joined("index") if not index.get("explicit")]
    defaults = [shell["index-url"], *(url(index) for index in listed if index.get("default"))]
    defaults += [table.get("index-url") for table in tables]
    indexes = [*(url(i) for i in listed if not i.get("default")), *joined("extra-index-url")]
    indexes.append(next(filter(None, defaults), PYPI))
    by_name = {index.get("name"): url(index) for index in joined("index")}
    sources = {name: s for name, s in own.get("sources", {}).items() if isinstance(s, dict)}
    return WheelSettings(
        indexes=[] if any(table.get("no-index") for table in tables) else indexes,
        find_links=joined("find-links"),
        first_index_only=True,
        own_indexes={canonical(n): by_name[s["index"]] for n, s in sources.items() if "index" in s},
        pins=[
            *(line for path in many("UV_CONSTRAINT") for line in _requirement_lines(path)),
            *joined("constraint-dependencies"),
        ],
        connection=Connection(
            client_certificate=variables.get("SSL_CLIENT_CERT"),
            trusted_hosts=joined("allow-insecure-host"),
            timeout=float(variables.get("UV_HTTP_TIMEOUT") or 30),
        ),
    )


def _poetry(variables: Variables, table: dict[str, Any]) -> WheelSettings:
    def with_priority(priority: str) -> list[str]:
        return [urls[s["name"]] for s in sources if s.get("priority", "primary") == priority]

    sources = table.get("source", ())
    urls = {
        source["name"]: _with_login({"url": PYPI} | source, variables, "POETRY_HTTP_BASIC_{}")
        for source in sources
    }
    needs = {n: need for n, need in table.get("dependencies", {}).items() if isinstance(need, dict)}
    return WheelSettings(
        indexes=[*(with_priority("primary") or [PYPI]), *with_priority("supplemental")],
        own_indexes={canonical(n): urls[d["source"]] for n, d in needs.items() if "source" in d},
        connection=Connection(certificates=variables.get("REQUESTS_CA_BUNDLE") or True),
    )


def _with_login(index: Mapping[str, Any], variables: Variables, pattern: str) -> str:
    """uv and Poetry take the login of a named index from variables."""
    stem = pattern.format(re.sub(r"\W", "_", index.get("name", "")).upper())
    login = [quote(variables.get(f"{stem}_{part}", ""), "") for part in ("USERNAME", "PASSWORD")]
    url = str(index["url"])
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _requirement_lines(path: str) -> Iterator[str]:
    for line in read_settings(path).replace("\\\n", " ").splitlines():
        if text := re.split(r"(?:^|\s)(?:#|--?[a-z])", line)[0].strip():
            yield text


def _is_true(text: str | None) -> bool:
    return (text or "").lower() in ("1", "y", "yes", "t", "true", "on")
