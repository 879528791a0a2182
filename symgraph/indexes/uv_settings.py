"""uv's settings. uv can print them only for debugging, in no stable form and without logins."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from symgraph.environment.manifests import TomlTable
from symgraph.environment.records import canonical
from symgraph.indexes.pip_settings import constraints_in
from symgraph.indexes.release import FetchError
from symgraph.indexes.settings import (
    PYPI,
    Connection,
    IndexSource,
    UserPin,
    Variables,
    WheelSettings,
    checking_settings,
    config_home,
    is_true,
    read_toml,
    with_login,
)

_HOURS = {"w": 7 * 24, "d": 24, "h": 1}
_AGE = re.compile(r"(\d+) *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?)", re.IGNORECASE)


def uv_settings(variables: Variables, prefix: str, project: str | None) -> WheelSettings:
    """The settings for the project in the folder `project`, or else for `uv pip`."""
    with checking_settings("uv"):
        nearby = _nearest_file(project or os.getcwd())
        # The user may run symgraph from anywhere, and uv from beside the environment.
        beside = None if nearby or project else _nearest_file(os.path.dirname(prefix))
        tables = [_from_variables(variables)]
        for path in _config_files(variables, nearby or beside):
            table = _read_uv_table(path)
            own = {} if project else table.pop("pip", {})
            tables += [own | {"file": path}, table | {"file": path}]
        settings = _MergedTables(tables, variables).settings()
    settings.options = [f"--directory={os.path.dirname(beside)}"] if beside else []
    return settings


class _MergedTables:
    """Earlier tables win, and lists are joined."""

    def __init__(self, tables: list[TomlTable], variables: Variables) -> None:
        self._tables = tables
        self._variables = variables

    def settings(self) -> WheelSettings:
        variables, first, joined = self._variables, self._first, self._joined
        defaults = [
            self._source(index, table)
            for table in self._tables
            for index in _default_indexes(table)
        ]
        sources = [
            *self._sources(
                lambda t: [{"url": u, "format": "flat"} for u in t.get("find-links", ())]
            ),
            *self._sources(lambda t: [] if first("no-index") else _extra_indexes(t)),
            *([] if first("no-index") else defaults[:1] or [self._source({"url": PYPI}, {})]),
        ]
        files = [
            path for n in ("UV_CONSTRAINT", "UV_OVERRIDE") for path in variables.get(n, "").split()
        ]
        no_binary = [*joined("no-binary-package"), *joined("no-binary")]
        limits = (
            each for t in self._tables[::-1] for each in t.get("exclude-newer-package", {}).items()
        )
        return WheelSettings(
            sources=sources,
            explicit=self._sources(lambda t: [i for i in t.get("index", ()) if i.get("explicit")]),
            first_index_only=(first("index-strategy") or "first-index") == "first-index",
            newest={canonical(name): newest_upload(limit) for name, limit in limits},
            no_binary={":all:" if name is True else canonical(name) for name in no_binary if name},
            pins=[*constraints_in(files), *self._pins()],
            connection=Connection(
                client_certificate=variables.get("SSL_CLIENT_CERT"),
                proxy=first("https-proxy") or first("http-proxy"),
                trusted_hosts=joined("allow-insecure-host"),
                timeout=float(variables.get("UV_HTTP_TIMEOUT") or 30),
                is_offline=bool(first("offline")),
            ),
        )

    def _first(self, key: str) -> Any:
        return next((table[key] for table in self._tables if table.get(key) is not None), None)

    def _joined(self, key: str) -> list[Any]:
        values = (table.get(key, []) for table in self._tables)
        return [
            item for value in values for item in (value if isinstance(value, list) else [value])
        ]

    def _pins(self) -> Iterator[UserPin]:
        for table in self._tables:
            for key in ("constraint-dependencies", "override-dependencies"):
                texts = (text for text in table.get(key, ()) if isinstance(text, str))
                yield from (UserPin(text, table["file"]) for text in texts)

    def _sources(self, indexes: Any) -> list[IndexSource]:
        return [self._source(index, table) for table in self._tables for index in indexes(table)]

    def _source(self, index: TomlTable, table: TomlTable) -> IndexSource:
        url = str(index["url"])
        if "://" not in url:
            url = os.path.join(os.path.dirname(table.get("file", "")), os.path.expanduser(url))
        is_flat = index.get("format") == "flat"
        usual = [403] if "//download.pytorch.org/" in url else []  # uv has this rule built in
        limit = index.get("exclude-newer", self._first("exclude-newer"))
        return IndexSource(
            with_login(url, f"UV_INDEX_{index.get('name')}", self._variables, {}),
            is_flat=is_flat,
            absent_statuses=tuple(index.get("ignore-error-codes", usual)),
            newest=None if is_flat else newest_upload(limit),
        )


def newest_upload(limit: object) -> datetime | None:
    """From a time, a day, or an age such as "2 weeks" or "P7D"."""
    if not limit:
        return None
    text = str(limit)
    if not _AGE.sub("", text).strip("PT, "):
        hours = sum(int(number) * _HOURS[unit[0].lower()] for number, unit in _AGE.findall(text))
        return datetime.now(UTC) - timedelta(hours=hours)
    try:
        moment = datetime.fromisoformat(text).astimezone()
    except ValueError:
        raise FetchError(f"The setting exclude-newer = {text} is not understood") from None
    return moment if ":" in text else moment + timedelta(days=1)


def _extra_indexes(table: TomlTable) -> list[TomlTable]:
    listed = (i for i in table.get("index", ()) if not i.get("explicit") and not i.get("default"))
    return [*listed, *({"url": url} for url in table.get("extra-index-url", ()))]


def _default_indexes(table: TomlTable) -> list[TomlTable]:
    listed = [index for index in table.get("index", ()) if index.get("default")]
    return listed + ([{"url": table["index-url"]}] if table.get("index-url") else [])


def _from_variables(variables: Variables) -> TomlTable:
    def words(name: str) -> list[str]:
        return variables.get(name, "").split()

    def index(text: str) -> TomlTable:
        name, url = re.findall(r"(?:([\w.-]+)=)?(.+)", text)[0]
        return {"name": name, "url": url}

    default = (index(text) | {"default": True} for text in words("UV_DEFAULT_INDEX"))
    return {
        "index": [*map(index, words("UV_INDEX")), *default],
        "extra-index-url": words("UV_EXTRA_INDEX_URL"),
        "index-url": variables.get("UV_INDEX_URL"),
        "find-links": [*filter(None, variables.get("UV_FIND_LINKS", "").split(","))],
        "allow-insecure-host": words("UV_INSECURE_HOST"),
        "index-strategy": variables.get("UV_INDEX_STRATEGY") or None,
        "exclude-newer": variables.get("UV_EXCLUDE_NEWER") or None,
        "no-binary": is_true(variables.get("UV_NO_BINARY")),
        "no-binary-package": words("UV_NO_BINARY_PACKAGE"),
        "offline": is_true(variables.get("UV_OFFLINE")) or None,
    }


def _config_files(variables: Variables, nearest: str | None) -> list[str]:
    if named := variables.get("UV_CONFIG_FILE"):
        return [named]
    if is_true(variables.get("UV_NO_CONFIG")):
        return []
    folders = [*(variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
    user, *system = (os.path.join(f, "uv", "uv.toml") for f in (config_home(variables), *folders))
    return [*filter(None, [nearest, user, next(filter(os.path.isfile, system), None)])]


def _nearest_file(start: str) -> str | None:
    folders = (Path(start), *Path(start).parents)
    paths = (str(folder / name) for folder in folders for name in ("uv.toml", "pyproject.toml"))
    found = [p for p in paths if os.path.isfile(p) and (p.endswith("uv.toml") or _read_uv_table(p))]
    # In a workspace, only the root's settings count.
    roots = (os.path.dirname(path) for path in found if "workspace" in _read_uv_table(path))
    root = next(roots, None)
    return next((path for path in found if root in (None, os.path.dirname(path))), None)


def _read_uv_table(path: str) -> TomlTable:
    table = read_toml(path)
    return dict(table.get("tool", {}).get("uv", {})) if path.endswith("pyproject.toml") else table
