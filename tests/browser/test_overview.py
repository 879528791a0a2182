"""What the page says of the environment, and of how it was made."""

import json
import subprocess
import sys

import pytest

from tests.browser.environments import sound
from tests.browser.reader import Reader
from tests.environments import report, run
from tests.graphs import layered

pytestmark = pytest.mark.browser


def test_only_a_sound_environment_has_no_problems(show):
    page = show(of=sound)
    assert (page.texts("h1"), page.texts("#summary .sound")) == (["No problems"], ["no problems"])
    assert page.texts("#made:not([hidden])") == []


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--focus", "viewer"], "it is about other files"),
        (["--symbols", "draw"], "it is about other files"),
        (["--ignore", "missing-library"], "it is ignored, or in the baseline"),
    ],
)
def test_a_page_that_leaves_an_error_out_says_so(show, options, why):
    page = show(*options, of=layered)
    assert page.texts("h1") == page.texts("#summary .badge") == ["1 error not shown"]
    assert page.texts("#made code") == [" ".join(options)]
    ((headline, _, reason),) = page.tables()["Findings that are not shown"]
    assert (headline, reason) == ("player cannot find libgone.so.3", why)


def test_a_baseline_is_named(show, built, tmp_path):
    (tmp_path / "known.json").write_text(json.dumps(report("scan", built(layered).root)))
    page = show("--baseline", tmp_path / "known.json", of=layered)
    assert (page.texts("h1"), page.texts("#made code")) == (["1 error not shown"], ["--baseline"])


def test_a_scan_of_one_file_does_not_clear_the_environment(show, built):
    file = built(layered).site / "viewer.abi3.so"
    page = show(file, of=layered)
    assert page.texts("h1") == ["No problems in these files"]
    assert page.texts("#made code") == [str(file)]


def test_an_assumed_glibc_is_named_on_every_view(show):
    page = show("--glibc=2.17", of=layered)
    assert page.texts("#made code") == ["--glibc 2.17"]
    page.click("#made")
    assert page.wait(lambda: page.facts().get("Host")).startswith("glibc 2.17 (assumed; 2.")


def test_the_steps_of_one_process_are_listed_with_their_outcomes(show):
    page = show("--load=viewer", of=layered)
    assert page.texts("h1") == ["No problems in this process"]
    page = show("--load=viewer", "--load=player", of=layered, at="#overview")
    assert page.texts("h1") == ["1 error, 1 step fails"]
    assert page.texts("#made code") == ["--load viewer --load player"]
    viewer, player = page.tables()["Steps"]
    assert viewer == ["viewer", "loads"]
    assert player[1].startswith("fails: libgone.so.3: cannot open shared object file")


def test_a_command_that_failed_is_no_all_clear(browser, tmp_path):
    command = [
        sys.executable,
        "-m",
        "symgraph",
        "run",
        "--no-cache",
        "-o",
        "run.html",
        "--",
        "false",
    ]
    assert subprocess.run(command, cwd=tmp_path).returncode == 1
    page = Reader(browser).open(tmp_path / "run.html")
    assert page.texts("h1") == ["The command failed"]
    assert page.tables()["How this page was made"][0][0] == "run -- false"


def test_it_has_what_a_bug_report_asks_for(show, env):
    page, scan = show(at="#overview"), report("scan", env.root)
    facts = page.facts()
    assert (facts["Folder"], facts["Python"]) == (str(env.root), "3.12 (python 3.12.0)")
    assert facts["Host"].startswith(f"glibc {scan['host']['version']} on {scan['host']['machine']}")
    assert facts["Variables"].startswith("none")
    names = page.texts("section:has(a[href^='#package']) .name")
    assert sorted(names) == sorted(package["name"] for package in scan["packages"])
    assert "pure_python" in names

    page.click("h2 .copy")
    page.sees("h2 .copy", "Copied")
    copied = page.clipboard()
    assert "Python: 3.12" in copied
    assert "pure_python 4.1 (pip)" in copied


def test_a_variable_that_affected_the_result_is_listed(show):
    page = show("-e", "LD_LIBRARY_PATH=/opt/lib", of=layered, at="#overview")
    assert page.facts()["Variable"] == "LD_LIBRARY_PATH=/opt/lib"
    assert "Variables" not in page.facts()


def test_diff_takes_the_page_even_as_a_browser_saves_it(show, env, tmp_path):
    saved = tmp_path / "saved.html"
    saved.write_text(show().call("() => document.documentElement.outerHTML"), encoding="utf-8")
    assert "Nothing differs." in run("diff", saved, env.root).stdout
