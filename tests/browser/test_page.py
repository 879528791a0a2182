"""The HTML page in a real browser. Run with `pytest -m browser`."""

import itertools

import pytest
from playwright.sync_api import expect

from symgraph.model.text import printable
from tests.browser.chromium import chromium
from tests.environments import run
from tests.graphs import HOSTILE_NAMES, HOSTILE_SYMBOL, hostile, layered, scenario
from tests.toolchain import library

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return layered(tmp_path_factory.mktemp("layered"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of an environment. It must ask for no other file, and log no error."""
    file, requests, complaints = tmp_path / "page.html", set(), []
    context = browser.new_context(offline=True)
    context.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    context.on("weberror", lambda error: complaints.append(error.error))
    context.on("console", lambda message: complaints.append(message.text))

    def show(env, *options):
        assert run("graph", env.root, "-o", file, *options).exit_code in (0, 1)
        page = context.new_page()
        page.goto(file.as_uri())
        page.wait_for_selector("h1")
        return page

    yield show
    context.close()
    assert (requests, complaints) == ({file.as_uri()}, [])


def find(page, query):
    page.fill("#search", query)
    page.keyboard.press("Enter")


def test_it_opens_on_the_worst_finding_with_its_edge_marked(show, env):
    page = show(env)
    expect(page.locator("h1")).to_contain_text("libgone.so.3")
    expect(page.locator(".card .title")).to_have_text(
        ["import player", "player.abi3.so", "libgone.so.3"]
    )
    expect(page.locator(".arrow.faulty")).to_have_count(1)
    expect(page.locator(".label.faulty text")).to_have_text("not found")


def test_a_sound_graph_opens_on_its_packages(show, env):
    page = show(env, "--focus=viewer")
    expect(page.locator("h1")).to_have_text("No problems")
    page.click(".tiles >> text=canvas")
    expect(page.locator("section:has(h2:has-text('Needed by')) td a")).to_have_text("viewer")


def test_a_click_on_a_card_shows_the_library_and_back_returns(show, env):
    page = show(env)
    page.click(".card:has-text('player.abi3.so')")
    expect(page.locator("h1")).to_have_text("player.abi3.so")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("libgone.so.3")


def test_a_library_shows_its_needs_and_users_and_how_each_resolved(show, env):
    page = show(env)
    find(page, "libdraw")
    expect(page.locator("tr:has-text('libbase.so.1')")).to_contain_text("RPATH of python3")
    user = page.locator("section:has(h2:has-text('Needed by')) tbody tr")
    expect(user).to_contain_text("RUNPATH")
    user.locator("summary").click()
    expect(user.locator("li")).to_have_text(["draw"])


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("CANVAS", "canvas 2.0"),
        ("base::area", "base::area(int)"),
        ("_ZN4base4areaEi@VERSION_1", "base::area(int)"),
        ("lib*.so.2", "libdraw.so.2"),
    ],
)
def test_search_finds_packages_symbols_and_libraries(show, env, query, title):
    page = show(env)
    find(page, query)
    expect(page.locator("h1")).to_have_text(title)


def test_it_works_by_keyboard(show, env):
    page = show(env)
    page.keyboard.type("/libb")
    expect(page.locator("nav a").first).to_contain_text("libbase.so.1")
    expect(page.locator("nav")).not_to_have_attribute("aria-busy", "true")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("libbase.so.1")
    page.keyboard.press("Escape")
    expect(page.locator("nav a").first).to_contain_text("libgone.so.3")


def test_it_follows_the_colour_scheme_until_told_otherwise(show, env):
    page = show(env)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize("width", [360, 1400])
def test_cards_and_labels_fit_and_do_not_overlap(show, tmp_path, width):
    page = show(scenario("import_order", tmp_path))
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    expect(page.locator(".label.faulty text")).to_have_text("lacks RT_2")
    boxes = [rect.bounding_box() for rect in page.locator("figure rect").all()]
    assert all(0 <= box["x"] <= width - box["width"] for box in boxes)
    for one, other in itertools.combinations(boxes, 2):
        assert any(
            a[axis] + a[size] <= b[axis]
            for a, b in ((one, other), (other, one))
            for axis, size in (("x", "width"), ("y", "height"))
        )


def test_a_library_with_many_users_is_no_hairball(show, tmp_path):
    env = layered(tmp_path)
    user = library(tmp_path / "user.so", soname="", needs=[env.lib / "libdraw.so.2"]).read_bytes()
    for number in range(60):
        (env.lib / f"libuser{number}.so").write_bytes(user)
    page = show(env)
    find(page, "libdraw")
    expect(page.locator(".card.rest .title")).to_have_text("54 more")
    users = page.locator("section:has(h2:has-text('Needed by'))")
    users.locator("button").click()
    expect(users.locator("tbody tr")).to_have_count(61)


@pytest.mark.parametrize(
    ("option", "query", "cards"),
    [
        ("--by=package", "viewer", ["viewer", "canvas", "the host"]),
        ("--symbols=base::area", "base::area", ["libdraw.so.2", "base::area(int)", "libbase.so.1"]),
    ],
)
def test_a_folded_or_narrowed_graph_has_a_page_too(show, env, option, query, cards):
    page = show(env, option)
    find(page, query)
    expect(page.locator("h1")).to_contain_text(query)
    expect(page.locator(".card .title")).to_have_count(len(cards))
    assert set(page.locator(".card .title").all_text_contents()) == set(cards)


def test_names_like_markup_are_shown_as_text(show, tmp_path):
    page = show(hostile(tmp_path))
    expect(page.locator("h1")).to_contain_text(HOSTILE_SYMBOL)
    for name in map(printable, HOSTILE_NAMES):
        find(page, name)
        expect(page.locator("h1")).to_have_text(name)
        assert page.locator("script, img, b").count() == 3  # the page's own scripts
    page.click("summary")
    page.click(".symbols a")
    expect(page.locator("h1")).to_have_text(HOSTILE_SYMBOL)
    assert page.title() == f"{HOSTILE_SYMBOL} · symgraph"
