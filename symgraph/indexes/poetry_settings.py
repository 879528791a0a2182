"""Poetry's settings. Poetry is not asked, because it would run the project's own plugins."""

import os
from typing import Any

import platformdirs

from symgraph.environment.records import canonical
from symgraph.indexes.settings import (
    PYPI,
    Connection,
    IndexSource,
    Variables,
    WheelSettings,
    checking_settings,
    read_toml,
    with_login,
)
from symgraph.indexes.uv_settings import newest_upload


def poetry_settings(variables: Variables, project: str) -> WheelSettings:
    folder = variables.get("POETRY_CONFIG_DIR") or platformdirs.user_config_dir(
        "pypoetry", appauthor=False, roaming=True
    )
    paths = [os.path.join(project, "poetry.toml")]
    paths += (os.path.join(folder, name) for name in ("config.toml", "auth.toml"))
    files = [*map(read_toml, paths)]

    def setting(*keys: str) -> Any:
        values: list[Any] = files
        for key in keys:
            values = [table[key] for table in values if key in table]
        variable = "_".join(("poetry", *keys)).replace("-", "_").upper()
        return variables.get(variable) or next(iter(values), None)

    def sources(priority: str) -> list[IndexSource]:
        return [source(each) for each in listed if each.get("priority", "primary") == priority]

    def source(table: dict[str, Any]) -> IndexSource:
        name, age = table["name"], int(setting("solver", "min-release-age") or 0)
        stored = setting("http-basic", name) or {}
        url = with_login(table.get("url", PYPI), f"POETRY_HTTP_BASIC_{name}", variables, stored)
        return IndexSource(url, absent_statuses=(403,), newest=newest_upload(age and f"{age} days"))

    with checking_settings("Poetry"):
        tools = read_toml(os.path.join(project, "pyproject.toml")).get("tool", {})
        listed = tools.get("poetry", {}).get("source", ())
        no_binary = setting("installer", "no-binary") or []
        names = no_binary if isinstance(no_binary, list) else str(no_binary).split(",")
        certificates = (setting("certificates", each["name"], "cert") for each in listed)
        bundle = next(filter(None, certificates), None) or variables.get("REQUESTS_CA_BUNDLE")
        return WheelSettings(
            sources=[*(sources("primary") or [source({"name": "PyPI"})]), *sources("supplemental")],
            explicit=sources("explicit"),
            no_binary={":all:" if n.lower() == "true" else canonical(n) for n in names},
            connection=Connection(certificates=bundle or True),
        )
