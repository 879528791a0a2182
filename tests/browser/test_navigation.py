"""The keyboard, addresses, and the Back button."""

import pytest

from tests.browser.environments import MISSING, MISSING_AS_SHOWN, rivals
from tests.browser.reader import SCREEN
from tests.environments import Prefix, report
from tests.graphs import layered
from tests.toolchain import library

pytestmark = pytest.mark.browser


def long_finding(folder):
    """Its diagram and its message take more than a screen, and its fix is a command."""
    env = Prefix(folder / "env")
    gone = [library(folder / f"libgone{number}.so") for number in range(6)]
    env.conda("player", "1.0", env.extension("player", needs=gone), depends=["codecs >=4"])
    return env


def tab_to(page, text):
    for _ in range(20):
        page.press("Tab")
        if page.focus() == text:
            return
    pytest.fail(f"Tab does not reach {text}")


def test_the_fix_is_on_the_first_screen_and_is_copied_by_keyboard(show, built):
    page = show(of=long_finding)
    page.wait(lambda: page.texts(".card"))
    assert page.boxes(".fix")[0]["bottom"] < SCREEN[1] < page.boxes(".message")[0]["bottom"]
    page.press("Tab", "Enter")
    page.sees(":focus", "Copied")
    (finding,) = report("scan", built(long_finding).root)["findings"]
    assert f"`{page.clipboard()}`" == finding["fix"]


def test_a_symbol_is_reached_and_copied_by_keyboard(show):
    page = show()
    page.press("ArrowLeft")
    while "vision" not in page.focus():
        before = page.focus()
        page.press("ArrowDown")
        assert page.focus() != before
    title = page.texts(":focus > span")
    page.press("Enter")
    page.sees("h1", *title)
    page.press("ArrowRight")
    tab_to(page, MISSING_AS_SHOWN)
    page.press("Enter")
    page.sees("h1", MISSING_AS_SHOWN)
    page.press("Tab", "Tab", "Enter")
    page.sees(":focus", "Copied")
    assert page.clipboard() == MISSING


def test_search_works_by_keyboard(show):
    page = show(of=layered)
    page.browser.type("/libba")
    page.press("ArrowDown")
    page.sees(":focus > .name", "libbase.so.1")
    page.press("Enter")
    page.sees("h1", "libbase.so.1")
    page.press("Escape")
    page.sees("nav .error .rule", "missing-library")


@pytest.mark.parametrize("keys", [[], ["ArrowLeft"], ["/"]], ids=["opening", "list", "search"])
def test_page_down_scrolls_the_view(show, keys):
    page = show(of=long_finding)
    page.wait(lambda: page.texts(".card"))
    page.press(*keys, "PageDown")
    page.wait(lambda: page.scrolled() > 100)


def test_back_returns_to_a_view_as_it_was_left(show):
    page = show()
    page.find("libbase.so.1")
    page.wait(lambda: page.texts(".card"))
    page.click("main .more", "6 left")
    page.click("tr:has(a[title$='libdraw.so.2']) summary")
    page.sees(".symbols a", "base::area(int)")
    page.call("() => document.querySelector('.symbols a').focus()")
    top = page.wait(page.scrolled)
    page.press("Enter")
    page.sees("h1", "base::area(int)")
    assert page.scrolled() == 0

    page.back("libbase.so.1")
    assert (page.scrolled(), page.focus()) == (top, "base::area(int)")
    assert len(page.tables()["Needed by"]) == 18


def test_a_link_is_made_of_names_and_holds_in_another_page(show):
    page, addresses = show(), {}
    for title in ("libdraw.so.2", "canvas 2.0", "base::area(int)"):
        page.find(title)
        addresses[title] = page.call("() => location.hash")
    assert [*addresses.values()] == [
        "#file/lib/libdraw.so.2",
        "#package/canvas",
        "#symbol/_ZN4base4areaEi",
    ]
    for title, address in addresses.items():
        assert show("--focus=viewer", of=layered, at=address).texts("h1") == [title]


def test_two_files_of_one_name_have_two_links(show):
    page = show(of=rivals)
    for name in ("pyqt", "pyside"):
        page.find(f"ImportError: /elsewhere/{name}.libs/libcore.so.6: bad", "libcore.so.6")
        page.wait(lambda: page.facts().get("Package"), f"{name} 6.0 (pip)")


@pytest.mark.parametrize("address", ["node/9999", "file/libnone.so", "symbol/none", "file/%E0%A4"])
def test_a_bad_link_says_so(show, address):
    page = show(of=layered, at=f"#{address}")
    assert (page.texts("h1"), page.texts("main code")) == (["Not in this page"], [address])
