"""What the released manual shows still works. `tests/saved/` has what 581c880 did and wrote."""

import json
import re
from itertools import chain
from pathlib import Path

import pytest

from tests.saved import surface

SAVED = Path(surface.__file__).parent
RELEASED = set((SAVED / "surface.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("released")
    surface.build(home)
    return home


@pytest.fixture(scope="module")
def today(home):
    return surface.observe(home)


def test_nothing_is_gone_or_changed(today):
    assert sorted(RELEASED - today) == []


def test_no_key_has_a_new_type(today):
    def types(lines):
        return {line.rpartition(": ")[::2] for line in lines if re.search(r": \w+$", line)}

    known = {place for place, kind in types(RELEASED) if kind != "NoneType"}
    assert sorted(pair for pair in types(today - RELEASED) if pair[0] in known) == []


def test_no_call_needs_a_new_argument(today):
    released = {line.partition("(")[0] for line in RELEASED}
    arguments = (line for line in today - RELEASED if re.match(r"api \w+\(\w+\)", line))
    required = (line for line in arguments if " = " not in line)
    assert [line for line in required if line.partition("(")[0] in released] == []


def test_every_released_option_is_really_used():
    lines = [*surface.command_lines(), *surface.GRAPHS, *chain(*surface.REPORTS.values())]
    used = set(re.findall(r" (--?[a-z][a-z-]*)", " ".join([*lines, surface.QUIET])))
    declared = (line for line in RELEASED if line.endswith((": flag", ": value", ": values")))
    assert {name for line in declared for name in line.partition(":")[0].split()[1:]} <= used


@pytest.mark.parametrize(("name", "line"), surface.BASELINES.items())
def test_a_saved_report_silences_all_its_findings(home, monkeypatch, name, line):
    monkeypatch.chdir(home)
    Path(name).write_text((SAVED / name).read_text().replace("PREFIX", str(home)))
    assert surface.call(line).exit_code == 1
    result = surface.call(f"{line} --baseline {name} --format json")
    assert (result.exit_code, json.loads(result.stdout)["findings"]) == (0, [])


def test_a_saved_scan_does_not_differ_from_its_environment(home, monkeypatch):
    monkeypatch.chdir(home)
    Path("then.json").write_text((SAVED / "rated.json").read_text().replace("PREFIX", str(home)))
    changes = json.loads(surface.call("diff then.json new --format json").stdout)
    assert [changes[key] for key in ("findings", "gone", "package_changes")] == [[], [], []]
    assert json.loads(surface.call("diff then.json old --format json").stdout)["package_changes"]
