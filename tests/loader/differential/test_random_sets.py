"""A quick part of the comparison with the real loaders. checks/differential.py runs the rest."""

import shutil
from collections import Counter

import pytest

from tests.loader.differential.build import Builder
from tests.loader.differential.compare import Observation, check, differences
from tests.loader.differential.platforms import GLIBC, MUSL


@pytest.mark.parametrize(("platform", "sets"), [(GLIBC, 25), (MUSL, 10)], ids=["glibc", "musl"])
def test_symgraph_load_agrees_with_the_real_loader(platform, sets, tmp_path):
    if not shutil.which(platform.compiler[0]):
        pytest.skip(f"needs {platform.compiler[0]}")
    builder, totals = Builder(platform, tmp_path / "stubs"), Counter()
    for seed in range(sets):
        found, counts = check(seed, builder, tmp_path / str(seed))
        assert found == [], f"set {seed}"
        totals += counts
    assert 0 < totals["failed_steps"] < totals["steps"] < totals["bindings"]


def test_each_kind_of_difference_is_noticed():
    real = Observation(errors=[None], loaded=["a", "b"], bindings={("a", "f", "b")})
    model = Observation(errors=["no"], loaded=["b", "a"], bindings={("a", "f", "a")})
    kinds = [text.partition(":")[0] for text in differences(real, model)]
    assert kinds == ["step 0", "load order", "only real", "only model"]
