"""The channels that the user has configured for conda, mamba, micromamba or pixi."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from glob import escape, glob
from pathlib import Path
from string import Template
from typing import Any

from symgraph.model.errors import SymgraphError
from symgraph.repair.indexes.settings import (
    Connection,
    Variables,
    config_home,
    home,
    read_settings,
    read_toml,
)

_DEFAULTS = ["https://repo.anaconda.com/pkgs/main", "https://repo.anaconda.com/pkgs/r"]


@dataclass(kw_only=True, repr=False)
class ChannelSettings:
    channels: list[str] = field(default_factory=list)
    """Names or URLs, in order of priority."""
    alias: str = "https://conda.anaconda.org"
    groups: dict[str, list[str]] = field(default_factory=lambda: {"defaults": _DEFAULTS})
    """The names that stand for other channels or for a mirror."""
    pins: list[str] = field(default_factory=list)
    connection: Connection = field(default_factory=Connection)

    def urls(self, channel: str) -> list[str]:
        return [self._url(each) for each in self.groups.get(channel, [channel])]

    def _url(self, channel: str) -> str:
        if os.path.isabs(channel):
            return Path(channel).as_uri()
        return (channel if "://" in channel else f"{self.alias.rstrip('/')}/{channel}").rstrip("/")


def channel_settings(
    variables: Variables, prefix: str | None = None, pixi_manifest: str | None = None
) -> ChannelSettings:
    settings = ChannelSettings()
    for path in _condarc_files(variables, prefix):
        if text := read_settings(path):
            _add_condarc(settings, path, Template(text).safe_substitute(variables))
    named = variables.get("CONDA_CHANNELS") or variables.get("MAMBA_CHANNELS", "")
    settings.channels[:0] = filter(None, named.split(","))
    settings.alias = variables.get("CONDA_CHANNEL_ALIAS") or settings.alias
    if settings.connection.certificates is True:
        settings.connection.certificates = variables.get("REQUESTS_CA_BUNDLE") or True
    if prefix:
        lines = read_settings(os.path.join(prefix, "conda-meta", "pinned")).splitlines()
        settings.pins += [text for line in lines if (text := line.partition("#")[0].strip())]
    if pixi_manifest:
        _add_pixi(settings, pixi_manifest)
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
        settings.channels[:0] = (c for c in _texts(table.get("channels")) if c != "nodefaults")
        settings.alias = str(table.get("channel_alias", settings.alias))
        settings.pins += _texts(table.get("pinned_packages"))
        for name, server in table.get("custom_channels", {}).items():
            settings.groups[name] = [f"{server.rstrip('/')}/{name}"]
        for key in ("custom_multichannels", "mirrored_channels"):
            settings.groups |= {name: _texts(urls) for name, urls in table.get(key, {}).items()}
        if "default_channels" in table:
            settings.groups["defaults"] = _texts(table["default_channels"])
        verify = table.get("ssl_verify", connection.certificates)
        connection.certificates = True if verify == "truststore" else verify
        connection.client_certificate = table.get("client_ssl_cert", connection.client_certificate)
        proxies = table.get("proxy_servers", {})
        connection.proxy = proxies.get("https") or proxies.get("http") or connection.proxy
        connection.timeout = float(table.get("remote_read_timeout_secs", connection.timeout))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:  # may quote a password
        raise SymgraphError(f"{path}: is not a valid settings file for conda") from error


def _add_pixi(settings: ChannelSettings, manifest: str) -> None:
    """pixi uses only the project's channels."""
    names = ("pixi.toml", "pyproject.toml")
    paths = [manifest, *(os.path.join(manifest, name) for name in names)]
    path = next(filter(os.path.isfile, paths), manifest)
    try:
        table = read_toml(path)
        table = table.get("tool", {}).get("pixi", table)
        channels = (table.get("workspace") or table.get("project", {})).get("channels", ())
        settings.channels = [c if isinstance(c, str) else c["channel"] for c in channels]
        needs = table.get("dependencies", {}).items()
        # In a manifest, a bare version means that version exactly.
        exact = ((n, re.sub(r"^(?=[\d.]+$)", "==", v)) for n, v in needs if isinstance(v, str))
        settings.pins += [f"{name} {version}" for name, version in exact]
    except (LookupError, AttributeError, TypeError) as error:
        raise SymgraphError(f"{path}: is not a valid manifest for pixi") from error


def _texts(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [*map(str, value or ())]
