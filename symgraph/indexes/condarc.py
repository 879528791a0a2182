"""The channels that the user has configured for conda, mamba or micromamba.

We read their files and do not ask the tools. The tools hide the logins that we need, and conda is
often part of the environment to fix, whose code must not run. Their dry run checks a plan later.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from glob import escape, glob
from pathlib import Path
from string import Template
from typing import Any

from symgraph.indexes.release import FetchError
from symgraph.indexes.settings import (
    Connection,
    UserPin,
    Variables,
    config_home,
    home,
    is_true,
    public_url,
    read_settings,
)

_DEFAULTS = ["https://repo.anaconda.com/pkgs/main", "https://repo.anaconda.com/pkgs/r"]
_SUBDIR = re.compile(r"/(?:noarch|(?:linux|osx|win)-\w+)(?:/[^/]*)?$")


@dataclass(kw_only=True, repr=False)
class ChannelSettings:
    channels: list[str] = field(default_factory=list)
    """Names or URLs, in order of priority."""
    alias: str = "https://conda.anaconda.org"
    groups: dict[str, list[str]] = field(default_factory=lambda: {"defaults": _DEFAULTS})
    """The names that stand for other channels or for a mirror."""
    pins: list[UserPin] = field(default_factory=list)
    assumed: dict[str, str] = field(default_factory=dict)
    """Versions of virtual packages such as `__cuda`, replacing the host's. Empty means absent."""
    newest: datetime | None = None
    connection: Connection = field(default_factory=Connection)

    def urls(self, channel: str) -> list[str]:
        return [self._url(each) for each in self.groups.get(channel, [channel])]

    def has(self, channel: str) -> bool:
        """Whether the settings name it, with a login or without."""
        return bool(self._configured_urls(channel))

    def is_first(self, channel: str) -> bool:
        return any(
            url in self._configured_urls(channel) for c in self.channels[:1] for url in self.urls(c)
        )

    def addresses(self, channel: str) -> tuple[str, ...]:
        """The channel's URLs, with the login that the settings have for it."""
        return tuple(self._configured_urls(channel) or self.urls(channel))

    def assume(self, variables: Variables) -> None:
        for name, value in variables.items():
            if name.startswith("CONDA_OVERRIDE_"):
                self.assumed[f"__{name.removeprefix('CONDA_OVERRIDE_').lower()}"] = value

    def _configured_urls(self, channel: str) -> list[str]:
        wanted = {channel, *map(channel_name, self.urls(channel))}
        urls = dict.fromkeys(url for each in self.channels for url in self.urls(each))
        return [url for url in urls if channel_name(url) in wanted]

    def _url(self, channel: str) -> str:
        if os.path.isabs(channel):
            return Path(channel).as_uri()
        return (channel if "://" in channel else f"{self.alias.rstrip('/')}/{channel}").rstrip("/")


def channel_name(url: str) -> str:
    """The channel of a package's URL, as people name it, without a login or a token."""
    try:
        channel = _SUBDIR.sub("", re.sub(r"/t/[^/]+(?=/)", "", public_url(url)))
    except ValueError:
        return ""
    if channel.startswith(("https://repo.anaconda.com/pkgs/", "pkgs/")):
        return "defaults"
    if channel.endswith((".conda", ".tar.bz2")):  # a single file that is in no channel
        return ""
    return channel.removeprefix("https://conda.anaconda.org/").rstrip("/")


def channel_settings(variables: Variables, prefix: str | None = None) -> ChannelSettings:
    settings = ChannelSettings()
    for path in _condarc_files(variables, prefix):
        if text := read_settings(path):
            _add_condarc(settings, path, Template(text).safe_substitute(variables))
    named = variables.get("CONDA_CHANNELS") or variables.get("MAMBA_CHANNELS", "")
    settings.channels[:0] = filter(None, named.split(","))
    settings.alias = variables.get("CONDA_CHANNEL_ALIAS") or settings.alias
    if settings.connection.certificates is True:
        settings.connection.certificates = variables.get("REQUESTS_CA_BUNDLE") or True
    settings.connection.is_offline |= is_true(variables.get("CONDA_OFFLINE"))
    pinned = filter(None, variables.get("CONDA_PINNED_PACKAGES", "").split("&"))
    settings.pins += (UserPin(text, "CONDA_PINNED_PACKAGES") for text in pinned)
    path = os.path.join(prefix, "conda-meta", "pinned") if prefix else ""
    for number, line in enumerate(read_settings(path).splitlines(), 1):
        if text := line.partition("#")[0].strip():
            settings.pins.append(UserPin(text, f"{path}, line {number},"))
    return settings


def _condarc_files(variables: Variables, prefix: str | None) -> Iterator[str]:
    """Later files win."""
    base = os.path.dirname(os.path.dirname(variables.get("CONDA_EXE", "")))
    user = home(variables)
    folders = ["/etc/conda", "/var/lib/conda", base, variables.get("MAMBA_ROOT_PREFIX")]
    folders += [os.path.join(config_home(variables), "conda"), os.path.join(user, ".conda")]
    for folder in filter(None, [*folders, user, prefix]):
        yield from (os.path.join(folder, name) for name in (".condarc", "condarc", ".mambarc"))
        yield from sorted(glob(os.path.join(escape(folder), "condarc.d", "*.y*ml")))
    yield from (variables.get(name, "") for name in ("CONDARC", "MAMBARC"))


def _add_condarc(settings: ChannelSettings, path: str, text: str) -> None:
    import yaml

    connection = settings.connection
    try:
        table = {key: v for key, v in (yaml.safe_load(text) or {}).items() if v is not None}
        settings.channels[:0] = (c for c in _as_strings(table.get("channels")) if c != "nodefaults")
        settings.alias = str(table.get("channel_alias", settings.alias))
        settings.pins += (UserPin(text, path) for text in _as_strings(table.get("pinned_packages")))
        connection.is_offline = bool(table.get("offline", connection.is_offline))
        for name, server in table.get("custom_channels", {}).items():
            settings.groups[name] = [f"{server.rstrip('/')}/{name}"]
        for key, count in (("custom_multichannels", None), ("mirrored_channels", 1)):
            settings.groups |= {
                n: _as_strings(urls)[:count] for n, urls in table.get(key, {}).items()
            }
        if "default_channels" in table:
            settings.groups["defaults"] = _as_strings(table["default_channels"])
        verify = table.get("ssl_verify", connection.certificates)
        connection.certificates = True if verify == "truststore" else verify
        connection.client_certificate = table.get("client_ssl_cert", connection.client_certificate)
        proxies = table.get("proxy_servers", {})
        connection.proxy = proxies.get("https") or proxies.get("http") or connection.proxy
        connection.timeout = float(table.get("remote_read_timeout_secs", connection.timeout))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:  # may quote a password
        raise FetchError(f"{path}: is not a valid settings file for conda") from error


def _as_strings(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [*map(str, value or ())]
