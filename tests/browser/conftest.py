"""Each browser starts once, and each page is written once."""

from functools import cache

import pytest

from tests.browser.browsers import BROWSERS
from tests.browser.environments import crowded
from tests.browser.reader import SCREEN, Reader
from tests.environments import run


@pytest.fixture(scope="session", params=BROWSERS)
def browser(request):
    with BROWSERS[request.param]() as browser:
        browser.resize(*SCREEN)
        yield browser


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return cache(lambda build: build(tmp_path_factory.mktemp(build.__name__)))


@pytest.fixture(scope="session")
def env(built):
    return built(crowded)


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    @cache
    def written(*arguments):
        file = tmp_path_factory.mktemp("page") / "page.html"
        result = run("graph", *arguments, "-o", file)
        assert result.exit_code in (0, 1), result.output
        return file

    return written


@pytest.fixture
def show(browser, built, written):
    """Opens the page of an environment. It must ask for no other file, and meet no error."""
    reader = Reader(browser)

    def show(*options, of=crowded, at=""):
        return reader.open(written("-p", built(of).root, *options), at)

    yield show
    assert reader.trouble() == []
