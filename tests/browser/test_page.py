"""Findings, libraries and their diagrams. Run with `pytest -m browser`."""

import itertools

import pytest

from symgraph.model.text import printable
from tests.browser.environments import PARTS, rivals, split
from tests.browser.reader import SCREEN
from tests.graphs import HOSTILE_NAMES, HOSTILE_SYMBOL, hostile, layered, scenario

pytestmark = pytest.mark.browser


def import_order(folder):
    return scenario("import_order", folder)


def first_lines(rows):
    return [row[0].split()[0] for row in rows]


def test_it_opens_on_the_worst_finding_with_its_edge_marked(show):
    page = show(of=layered)
    page.sees(".card .title", "import player", "player.abi3.so", "libgone.so.3")
    assert "libgone.so.3" in page.texts("h1")[0]
    assert page.texts(".label.faulty text") == ["not found"]
    page.click(".card", "player.abi3.so")
    page.sees("h1", "player.abi3.so")


def test_a_library_shows_its_needs_and_users_and_how_each_resolved(show):
    page = show(of=layered)
    page.find("libdraw", "libdraw.so.2")
    (need,), (user,) = page.tables()["Needs"], page.tables()["Needed by"]
    assert (need[1:3], user[1:3]) == (["canvas 2.0", "RPATH of python3"], ["viewer 1.0", "RUNPATH"])
    page.click("section:last-of-type summary")
    page.sees(".symbols li", "draw")


def test_all_needs_are_listed_and_those_of_the_host_together(show):
    page = show()
    page.find("libwide.so")
    assert sorted(first_lines(page.tables()["Needs"])) == sorted(PARTS)
    assert sorted(first_lines(page.tables()["Needs from the host"])) == ["libc.so.6", "libm.so.6"]


def test_a_package_shows_its_users_and_what_it_needs_from_the_host(show):
    page = show(of=layered)
    page.find("canvas", "canvas 2.0")
    assert sorted(first_lines(page.tables()["Needed by"])) == ["player", "viewer"]
    assert "libc.so.6" in first_lines(page.tables()["Needs from the host"])


def test_a_library_with_many_users_is_no_hairball(show):
    page = show()
    page.find("libbase.so.1")
    page.sees(".card.rest .title", "11 more")
    page.click("main .more", "6 left")
    page.wait(lambda: len(page.tables()["Needed by"]), 18)


def test_a_file_that_wins_one_conflict_and_loses_another_is_drawn_in_one_role(show):
    page = show(of=rivals)
    page.wait(lambda: page.texts(".card"))
    first, second = (text.split()[-1] for text in page.texts(".card.step .title"))
    shadowed = page.texts(".card:has(.role) :is(.caption, .role)")
    roles = dict(zip(shadowed[1::2], shadowed[::2], strict=True))
    assert roles["is shadowed"] == f"{second} 6.0"
    assert shadowed.count("is shadowed") == 1
    assert page.texts(".label.faulty text") == [f"lacks {second.upper()}_6"]
    assert sorted(page.texts(".label:not(.faulty) text")) == ["RUNPATH", "in another process"]
    assert page.texts("figcaption") == ["The first of 2 problems with this cause."]
    (winner,) = (row for row in page.tables()["Files"] if f"{first}.libs" in row[0])
    assert winner[2].split("\n") == ["wins", "in another problem: is shadowed"]


def test_a_split_is_drawn_with_both_its_parts(show):
    page = show(of=split)
    page.wait(lambda: page.texts(".card"))
    assert sorted(page.texts(".label.faulty text")) == ["still takes pack_open", "takes pack_reset"]
    assert sorted(page.texts(".card.step .title")) == ["1. import net", "2. import clip"]


@pytest.mark.parametrize("width", [360, 1400])
def test_cards_and_labels_fit_and_do_not_overlap(show, browser, request, width):
    request.addfinalizer(lambda: browser.resize(*SCREEN))
    browser.resize(width, 800)
    page = show(of=import_order)
    page.sees(".label.faulty text", "lacks RT_2")
    boxes, width = page.boxes("figure rect"), page.call("() => innerWidth")
    assert all(0 <= box["left"] < box["right"] <= width for box in boxes)
    for one, other in itertools.combinations(boxes, 2):
        pairs = ((one, other), (other, one))
        assert any(a["right"] <= b["left"] or a["bottom"] <= b["top"] for a, b in pairs)


@pytest.mark.parametrize(
    ("option", "title", "cards"),
    [
        ("--by=package", "viewer", {"viewer", "canvas", "the host"}),
        ("--symbols=base::area", "base::area(int)", {"libdraw.so.2", "libbase.so.1"}),
    ],
)
def test_a_folded_or_narrowed_graph_has_a_page_too(show, option, title, cards):
    page = show(option, of=layered)
    page.find(title)
    page.wait(lambda: set(page.texts(".card .title")), {title, *cards})


def test_it_follows_the_colour_scheme_until_told_otherwise(show, browser, request):
    def background():
        return page.call("() => getComputedStyle(document.body).backgroundColor")

    request.addfinalizer(lambda: browser.prefer("light"))
    browser.prefer("dark")
    page = show()
    page.wait(background, "rgb(20, 23, 28)")
    page.click("#theme")
    page.wait(background, "rgb(255, 255, 255)")


def test_names_like_markup_are_shown_as_text(show):
    def has_only_its_own_scripts():
        return len(page.texts("script, img, b")) == 4

    page = show(f"--ignore=stale-rpath:{HOSTILE_NAMES[1]}", of=hostile)
    assert HOSTILE_SYMBOL in page.texts("h1")[0]
    for name in map(printable, HOSTILE_NAMES):
        page.find(name)
        assert has_only_its_own_scripts()
    page.click("summary")
    page.click(".symbols a")
    page.sees("h1", HOSTILE_SYMBOL)
    assert page.call("() => document.title") == f"{HOSTILE_SYMBOL} · symgraph"
    assert has_only_its_own_scripts()
    page.click("#made")
    page.wait(lambda: HOSTILE_NAMES[1] in str(page.tables()))
    assert has_only_its_own_scripts()
