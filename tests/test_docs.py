import re
from pathlib import Path

import pytest

from symgraph.cli import main
from symgraph.faults.base.rules import RULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TRANSCRIPTS = [path.read_text() for path in ROOT.glob("fixtures/binaries/*/transcript.txt")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sample_output_is_from_a_tested_transcript(page):
    for sample in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        assert any(sample in transcript for transcript in TRANSCRIPTS), sample


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_rule_has_one_entry_with_a_remedy():
    entries = re.split(r"^### ", (ROOT / "docs/rules.md").read_text(), flags=re.MULTILINE)[1:]
    assert sorted(entry.split()[0] for entry in entries if "**Remedy:**" in entry) == sorted(RULES)


def test_every_command_is_listed():
    listed = re.findall(r"^\| `([a-z]+) ", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(main.commands)
