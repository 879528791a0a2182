"""Whatever is done to a file, it gives a record or a reason, and a scan goes on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symgraph.binary.reader import read
from symgraph.binary.record import Binary, Defect
from tests.environments import Prefix, report
from tests.toolchain import library

SEEDED = settings(derandomize=True, database=None, deadline=None)
EDITS = st.lists(st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=8)), max_size=6)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    source = "int puts(char *); __thread int n; int f(void) { return puts(0) + n; }"
    path = tmp_path_factory.mktemp("sound") / "liba.so"
    # Packed tight and stripped, so that most edits land in a table.
    flags = ("-s", "-Wl,-z,noseparate-code,-z,norelro")
    return library(path, source, *flags, versions="V1 { f; };", runpath="$ORIGIN").read_bytes()


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    env = Prefix(tmp_path_factory.mktemp("env"))
    first = library(env.lib / "liba.so", "int f(void) {}", versions="V1 { f; };")
    env.extension("user", "int f(void); int g(void) { return f(); }", needs=[first])
    env.extension("other", "int absent(void); int g(void) { return absent(); }")
    return env


def damaged(data, edits):
    data = bytearray(data)
    for offset, patch in edits:
        offset %= len(data) - len(patch)
        data[offset : offset + len(patch)] = patch
    return data


def test_a_file_cut_anywhere_is_named_as_such(sound, tmp_path):
    path = tmp_path / "cut.so"
    verdicts = []
    for size in range(0, len(sound), 7):
        path.write_bytes(sound[:size])
        content = read(str(path))
        verdicts.append("whole" if isinstance(content, Binary) else content.defect)
    # Past the last segment there are only section headers, which the loader does without.
    assert list(dict.fromkeys(verdicts)) == [Defect.TOO_SHORT, Defect.TRUNCATED, "whole"]


@settings(SEEDED, max_examples=500)
@given(edits=EDITS)
def test_a_damaged_file_gives_a_record_or_a_reason(sound, tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "damaged.so"
    path.write_bytes(damaged(sound, edits))
    content = read(str(path))
    if isinstance(content, Binary):
        assert len(content.exports.names()) == len(content.exports)
    else:
        assert content.reason


@settings(SEEDED, max_examples=60)
@given(edits=EDITS)
def test_a_scan_goes_on_past_a_damaged_file(sound, env, edits):
    (env.lib / "liba.so").write_bytes(damaged(sound, edits))
    findings = report("scan", env.root)["findings"]
    assert "absent" in [symbol["name"] for finding in findings for symbol in finding["symbols"]]
