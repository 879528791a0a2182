import pytest

from tests import toolchain
from tests.python.sites import Site


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """`needy` loads only after `base`, which no search finds."""
    folder = tmp_path_factory.mktemp("libraries")
    base = toolchain.library(folder / "libbase.so", "int base;")
    return {
        "sound": toolchain.library(folder / "sound.so", "int sound;", soname=""),
        "base": base,
        "needy": toolchain.library(folder / "needy.so", "int needy;", soname="", needs=[base]),
        "broken": toolchain.library(
            folder / "broken.so", "int gone(); int f() { return gone(); }", soname=""
        ),
    }


@pytest.fixture
def site(tmp_path, libraries):
    (tmp_path / "site").mkdir()
    return Site(tmp_path / "site", libraries)
