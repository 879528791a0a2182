import json
import os
import shutil

import pytest

from symgraph.indexes import pip_settings
from tests.served import Server

_PLAIN = {"PIP_CONFIG_FILE", "PIP_INDEX_URL", "PIP_DISABLE_PIP_VERSION_CHECK", "PIP_TIMEOUT"}
_answers = {}


def _asking_once(ask, url):
    """pip takes half a second to tell its settings, and in most tests only the port differs.

    It is still asked each time if it may read a file, or if a test gives it any other setting.
    """

    def ask_once(variables, prefix, arguments):
        given = {n: v for n, v in {**os.environ, **variables}.items() if n.startswith("PIP_")}
        if arguments or given.get("PIP_CONFIG_FILE") != os.devnull or given.keys() - _PLAIN:
            return ask(variables, prefix, arguments)
        key = json.dumps(given, sort_keys=True).replace(f"{url}/", "SERVER/")
        if key not in _answers:
            answer = json.dumps(ask(variables, prefix, arguments))
            _answers[key] = answer.replace(f"{url}/", "SERVER/")
        return json.loads(_answers[key].replace("SERVER/", f"{url}/"))

    return ask_once


@pytest.fixture
def server(tmp_path, monkeypatch, shared_cache):
    """The only index that any tool knows of."""
    server = Server()
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA", "MAMBA", "XDG_")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    settings = {
        "HOME": tmp_path / "home",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{server.url}/simple",
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
        "UV_DEFAULT_INDEX": f"{server.url}/simple",
        "MAMBA_ROOT_PREFIX": tmp_path / "mamba",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(pip_settings, "_ask_pip", _asking_once(pip_settings._ask_pip, server.url))
    yield server
    server.close()
    # What was parsed stays for the next test, but not what was fetched.
    shutil.rmtree(shared_cache / "releases", ignore_errors=True)
