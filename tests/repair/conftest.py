import os

import pytest

from tests.repair.scene import Scene
from tests.repair.served import Server
from tests.toolchain import library, program

EXTENSION = """
    static struct { long head[5]; char *name, *doc; long size, rest[5]; }
    module = {{1}, "_e", 0, -1};
    void *PyModule_Create2(void *, int);
    void *PyInit__e(void) { %s(); return PyModule_Create2(&module, 1013); }
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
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
        "SYMGRAPH_CACHE_DIR": tmp_path / "cache",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    yield server
    server.close()


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """libcore has `stale` until it gets `fresh` in its place. There is a user of each."""
    folder, files = tmp_path_factory.mktemp("built"), {}
    for symbol in ("stale", "fresh"):
        core = library(folder / symbol / "libcore.so", f"int {symbol}(void) {{ return 0; }}")
        user = library(
            folder / symbol / "_e.so", EXTENSION % symbol, needs=[core], rpath="$ORIGIN/../core"
        )
        app = program(
            folder / symbol / "app",
            f"main() {{ {symbol}(); }}",
            "-Wl,-z,now",
            needs=[core],
            rpath="$ORIGIN/../lib",
        )
        files[symbol] = {"core": core, "user": user, "app": app}
    return {symbol: {n: p.read_bytes() for n, p in each.items()} for symbol, each in files.items()}


@pytest.fixture
def scene(tmp_path, server, built):
    return Scene(tmp_path / "env", server, built)
