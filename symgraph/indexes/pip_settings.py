"""pip's settings, as pip itself reads them."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from symgraph.indexes.release import FetchError
from symgraph.indexes.settings import (
    Connection,
    IndexSource,
    UserPin,
    Variables,
    WheelSettings,
    public_url,
)

_WORKER = os.path.join(os.path.dirname(__file__), "pip_worker.py")
_TIMEOUT_SECONDS = 120
_URL = re.compile(r"\w+://\S+")
# Each of these settings makes pip install somewhere else. The option beside it cancels that.
_OVERRIDES = {
    "use_user_site": "--no-user",
    "target_dir": "--target=",
    "prefix_path": "--prefix={prefix}",
    "root_path": f"--root={os.sep}",
}


def pip_settings(variables: Variables, prefix: str | None = None) -> WheelSettings:
    values = _ask_pip(variables, prefix or "", [])
    for name in ("python", "ignore_installed"):
        if values[name]:
            raise FetchError(f"pip's setting {name.replace('_', '-')} is not supported: unset it")
    newest = datetime.fromisoformat(values["newest"]) if values["newest"] else None
    # pip treats any error status as "not found". S3, which has PyTorch's index, then sends 403.
    indexes = [IndexSource(url, absent_statuses=(403,), newest=newest) for url in values["indexes"]]
    return WheelSettings(
        sources=[*(IndexSource(url, is_flat=True) for url in values["find_links"]), *indexes],
        needs_https=True,
        no_binary=set(values["no_binary"]),
        pins=_pins(values),
        options=[
            option.format(prefix=prefix) for name, option in _OVERRIDES.items() if values[name]
        ],
        connection=Connection(
            certificates=values["cert"] or variables.get("REQUESTS_CA_BUNDLE") or True,
            client_certificate=values["client_cert"],
            proxy=values["proxy"] or None,
            trusted_hosts=values["trusted_hosts"],
            timeout=values["timeout"],
        ),
    )


def constraints_in(files: Sequence[str]) -> list[UserPin]:
    """The constraints in files or URLs of pip's format, which uv uses too."""
    arguments = ["--isolated", *(f"--constraint={file}" for file in files)]
    return _pins(_ask_pip({"PIP_CONFIG_FILE": os.devnull}, "", arguments)) if files else []


def _ask_pip(variables: Variables, prefix: str, arguments: list[str]) -> dict[str, Any]:
    # Variables that affect the loader may come from a log, and must not reach a real process.
    settings = {n: v for n, v in variables.items() if n.startswith(("PIP_", "XDG_")) or n == "HOME"}
    command = [sys.executable, "-EP", _WORKER, prefix, *arguments]
    try:
        done = subprocess.run(
            command,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise FetchError(f"pip did not read its constraints in {_TIMEOUT_SECONDS} s") from error
    if done.returncode:
        output = (done.stderr.strip() or done.stdout).decode(errors="replace").strip()
        # A line that quotes a setting may hold a password.
        lines = (
            line
            for line in output.splitlines()[:3]
            if not line.lstrip().startswith(("'", '"', "["))
        )
        cause = _without_logins(" ".join(lines)).rstrip(".")
        raise FetchError(f"pip cannot read its settings: {cause}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _pins(values: dict[str, Any]) -> list[UserPin]:
    return [
        UserPin(text, re.sub(r"(line \d+) of (.*)", r"\2, \1,", _without_logins(place)))
        for text, place in values["pins"]
    ]


def _without_logins(text: str) -> str:
    return _URL.sub(lambda found: public_url(found[0].replace("[", "").replace("]", "")), text)
