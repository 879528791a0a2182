import gc
import signal

import pytest

from symgraph.python.interpreter import statements

# A shell starts a background job with Ctrl-C ignored, and the programs that the tests start would
# inherit that. The tests that interrupt them would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make is all kept. `fix` collects before each scan, and need not visit it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Nearly every scan reads the host's libraries, and with Mesa those are sixty files."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYMGRAPH_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def _show_bugs_of_the_python_model(monkeypatch):
    monkeypatch.setattr(statements, "_OWN_ERRORS", ())


def pytest_sessionfinish():
    gc.unfreeze()  # or LIEF reports at exit that its objects have leaked
