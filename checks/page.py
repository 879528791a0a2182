"""Measures the HTML page on a large environment, and draws the picture of it in the docs.

    python -m checks.page FOLDER [--picture docs/images/page.svg]

It needs the `browser` extra and chromium. The picture needs pdftocairo (poppler-utils) and the
Inter font. Environments that are not in FOLDER yet are built as for checks.cases.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from checks.case_recipes import build
from checks.harness import SYMGRAPH, argument_parser, output_of, run
from tests.browser.browsers import chromium

MOST_BYTES = 2_000_000
SHOWN_PREFIX = "/opt/conda/envs/vision"
WIDTH = 1240

# Resolves to the milliseconds from an action until the page shows what it should.
TIMED = """([action, selector]) => new Promise((resolve) => {
  const start = action ? performance.now() : 0;
  if (action?.startsWith("#")) location.hash = action;
  else if (action) {
    const search = document.getElementById("search");
    search.value = action;
    search.dispatchEvent(new Event("input"));
  }
  const poll = () => document.querySelector(selector)
    ? resolve(performance.now() - start) : requestAnimationFrame(poll);
  poll();
})"""
RENAME = """([from, to]) => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) walker.currentNode.data = walker.currentNode.data.replaceAll(from, to);
}"""


def export(env, file):
    start = time.monotonic()
    run(*SYMGRAPH, "graph", env, "--clean-env", "--fail-on=never", "-o", file)
    print(f"{env}: {file.stat().st_size:,} bytes in {time.monotonic() - start:.1f} s")
    return file


def measure(browser, file):
    """The median of five fresh pages. Then every finding must be drawn without an error."""
    steps = {
        "open": [None, ".card"],
        "first symbol search": ["at::Tensor", "nav a[href^='#symbol']"],
        "show a symbol": ["#symbol/malloc", ".title-row ~ figure .card"],
    }
    times, errors = {name: [] for name in steps}, []
    for _ in range(5):
        page = browser.new_page()
        page.on("pageerror", errors.append)
        page.goto(file.as_uri(), wait_until="commit")
        spent = 0
        for name, step in steps.items():
            wall = page.evaluate(TIMED, step)
            before, spent = spent, processor_time(page)
            times[name].append((wall, spent - before))
    for name, samples in times.items():
        wall, processor = map(statistics.median, zip(*samples, strict=True))
        print(f"{name}: {wall:.0f} ms, and {processor:.0f} ms of the renderer's CPU time")
    page.click("#home")
    for finding in page.locator("nav a[href^='#finding']").all():
        finding.click()
        page.wait_for_selector(f"nav a[aria-current][href='{finding.get_attribute('href')}']")
        page.wait_for_selector(".card")
    return errors


def processor_time(page):
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    metrics = session.send("Performance.getMetrics")["metrics"]
    return 1000 * next(each["value"] for each in metrics if each["name"] == "ProcessTime")


def draw(browser, env, file, picture):
    """Print the page as it looks on a screen, and turn the print into an SVG."""
    page = browser.new_page(viewport={"width": WIDTH, "height": 900})
    page.emulate_media(media="screen", color_scheme="light")
    page.goto(file.as_uri())
    page.wait_for_selector(".card")
    page.evaluate(RENAME, [str(env), SHOWN_PREFIX])
    message = page.locator(".message").bounding_box()
    height = round(message["y"] + message["height"] + 15)
    pdf = file.with_suffix(".pdf")
    page.pdf(path=pdf, width=f"{WIDTH}px", height=f"{height}px", print_background=True)
    svg = output_of("pdftocairo", "-svg", "-l", "1", pdf, "-")
    if "<image" in svg:
        sys.exit("part of the page was printed as a bitmap")
    picture.write_text(compacted(svg))
    print(f"{picture}: {picture.stat().st_size:,} bytes")


def compacted(svg):
    def rounded(match):
        return re.sub(r"\d+\.\d+", lambda number: f"{round(float(number[0]), 2):g}", match[0])

    def colour(match):
        return "#" + "".join(f"{round(float(part) * 2.55):02x}" for part in match.groups())

    svg = re.sub(r' (?:d|x|y)="[^"]*"', rounded, svg)
    svg = re.sub(r"rgb\(([\d.]+)%, ?([\d.]+)%, ?([\d.]+)%\)", colour, svg)
    svg = re.sub(r' fill-opacity="1"|xlink:(?=href)', "", svg)
    svg = re.sub(r' d="[^"]*"', lambda path: re.sub(r" ?([MLCZ]) ?", r"\1", path[0]), svg)
    return re.sub(r"(?m)^ +", "", svg).replace("glyph", "g")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--picture", type=Path, help="draw the picture, and measure nothing")
    arguments = parser.parse_args()
    env = build(arguments.folder, "torchvision_skew" if arguments.picture else "healthy_conda")
    with tempfile.TemporaryDirectory() as scratch, chromium() as tab:
        browser = tab.page.context.browser
        file = export(env / "env", Path(scratch, "page.html"))
        if arguments.picture:
            draw(browser, env / "env", file, arguments.picture)
        elif errors := measure(browser, file):
            sys.exit(f"the page failed: {errors[0]}")
        elif file.stat().st_size > MOST_BYTES:
            sys.exit(f"the page is larger than {MOST_BYTES:,} bytes")


if __name__ == "__main__":
    main()
