import os
import shutil

import pytest

from tests.served import Server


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
    yield server
    server.close()
    # What was parsed stays for the next test, but not what was fetched.
    shutil.rmtree(shared_cache / "releases", ignore_errors=True)
