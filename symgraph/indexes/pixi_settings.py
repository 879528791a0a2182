"""pixi's settings for one environment: from its manifest, and from `pixi config list`."""

import json
import os
import subprocess
from typing import Any

from symgraph.environment.manifests import PixiManifest
from symgraph.environment.records import canonical
from symgraph.indexes.condarc import ChannelSettings
from symgraph.indexes.release import FetchError
from symgraph.indexes.settings import (
    PYPI,
    Connection,
    IndexSource,
    WheelSettings,
    checking_settings,
)
from symgraph.indexes.uv_settings import newest_upload

_TIMEOUT_SECONDS = 30


def ask_pixi(program: str | None, manifest: str) -> dict[str, Any]:
    """Its merged configuration files. Nothing of the project is run."""
    if program is None:
        return {}
    command = [program, "config", "list", "--json", "--manifest-path", manifest]
    try:
        output = subprocess.check_output(
            command, stderr=subprocess.DEVNULL, timeout=_TIMEOUT_SECONDS
        )
        return dict(json.loads(output))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise FetchError("`pixi config list` fails, so pixi's settings are not known") from error


def pixi_channels(manifest: PixiManifest, config: dict[str, Any]) -> ChannelSettings:
    with checking_settings("pixi"):
        named = [c for table in manifest.tables for c in table.get("channels", ())]
        listed = [each if isinstance(each, dict) else {"channel": each} for each in named]
        listed.sort(key=lambda each: -each.get("priority", 0))
        settings = ChannelSettings(
            channels=[each["channel"] for each in listed], connection=_connection(config)
        )
        for channel, mirrors in config.get("mirrors", {}).items():
            name = channel.rstrip("/").removeprefix(f"{settings.alias}/")
            settings.groups[name] = mirrors[:1]
        for table in manifest.tables[::-1]:
            if cuda := table.get("system-requirements", {}).get("cuda"):
                settings.assumed["__cuda"] = str(cuda)
        settings.newest = newest_upload(manifest.tables[-1].get("exclude-newer"))
        return settings


def pixi_wheels(manifest: PixiManifest, config: dict[str, Any]) -> WheelSettings:
    def joined(key: str) -> list[Any]:
        return [item for each in options for item in each.get(key, ())]

    def first(key: str) -> Any:
        return next((each[key] for each in options if key in each), None)

    with checking_settings("pixi"):
        options = [table.get("pypi-options", {}) for table in manifest.tables]
        folder = os.path.dirname(manifest.path)
        links = [e.get("url") or os.path.join(folder, e["path"]) for e in joined("find-links")]
        indexes = [*joined("extra-index-urls"), first("index-url") or PYPI]
        newest = newest_upload(manifest.tables[-1].get("exclude-newer"))
        no_binary = first("no-binary") or []
        return WheelSettings(
            sources=[
                *(IndexSource(url, is_flat=True) for url in links),
                *(IndexSource(url, newest=newest) for url in indexes),
            ],
            first_index_only=(first("index-strategy") or "first-index") == "first-index",
            no_binary={":all:"} if no_binary is True else set(map(canonical, no_binary)),
            connection=_connection(config),
        )


def _connection(config: dict[str, Any]) -> Connection:
    proxies = config.get("proxy-config", {})
    return Connection(
        certificates=not config.get("tls-no-verify"),
        proxy=proxies.get("https") or proxies.get("http"),
        trusted_hosts=config.get("pypi-config", {}).get("allow-insecure-host", []),
    )
