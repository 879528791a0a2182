"""The quick part of `checks/random_packages.py`."""

import pytest

from tests.python.differential import binaries
from tests.python.differential.compare import Attempt, check, differences

LOADS, FAILS = Attempt("a.so", (), True), Attempt("a.so", (), False)
GLOBAL, OTHER = Attempt("a.so", ("GLOBAL",), True), Attempt("b.so", (), True)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return binaries.build(tmp_path_factory.mktemp("compiled"))


def test_the_model_agrees_with_python(compiled, tmp_path):
    verdicts = {
        f"seed {seed}: {verdict}": verdict
        for seed in range(8)
        for verdict in check(seed, compiled, tmp_path / str(seed))
    }
    bad = [text for text, verdict in verdicts.items() if verdict.wrong or verdict.false_error]
    assert not bad, "\n".join(bad)
    unchecked = [text for text, verdict in verdicts.items() if verdict.unchecked]
    assert len(unchecked) < 0.15 * len(verdicts), "\n".join(unchecked)
    assert {verdict.works for verdict in verdicts.values()} == {True, False}


@pytest.mark.parametrize(
    ("real", "real_error", "predicted", "error", "count"),
    [
        ([LOADS], None, [(LOADS, True)], None, 0),
        ([LOADS], None, [], None, 1),
        ([], None, [(LOADS, True)], None, 1),
        ([], None, [(LOADS, False)], None, 0),
        ([GLOBAL], None, [(LOADS, True)], None, 2),
        ([FAILS], None, [(LOADS, False)], None, 1),
        ([LOADS], None, [(FAILS, False)], None, 0),
        ([FAILS], "error", [(FAILS, True)], None, 1),
        ([FAILS], None, [(FAILS, True)], "error", 1),
        ([FAILS], "error", [(FAILS, False), (OTHER, True)], None, 0),
        ([], "error", [(FAILS, False)], None, 1),
    ],
)
def test_what_counts_as_a_difference(real, real_error, predicted, error, count):
    assert len(differences(real, real_error, predicted, error)) == count
