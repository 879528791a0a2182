import shutil

import pytest

from symgraph.loader.failures import ExecutableStackRefused, StaticTlsExhausted
from tests.loader.differential.bench import agreed, driver, simulate
from tests.toolchain import library


def with_block(path, size, *flags, alignment=16):
    source = f"static __thread char b[{size}] __attribute__((aligned({alignment})));"
    source += "char *f() { return b; }"
    return library(path, source, *(flags or ["-ftls-model=initial-exec"]))


def test_static_tls_runs_out_at_the_same_byte(plain, tmp_path):
    first = with_block(tmp_path / "first.so", 1600)
    small = with_block(tmp_path / "small.so", 16)
    copies = [shutil.copy(small, tmp_path / f"small{number}.so") for number in range(12)]
    model = agreed(plain, first, *copies)
    failure = model.outcomes[-1].failures[0]
    assert isinstance(failure, StaticTlsExhausted)
    assert (failure.available, failure.users[0].path) == (0, str(first))


def test_a_preload_or_a_tunable_makes_room(plain, tmp_path):
    big = with_block(tmp_path / "big.so", 4000)
    assert agreed(plain, big).errors != [None]
    assert agreed(plain, big, LD_PRELOAD=big).errors == [None]
    for setting in ("optional_static_tls=0x1000", "nns=16"):
        assert agreed(plain, big, GLIBC_TUNABLES=f"glibc.rtld.{setting}").errors == [None]


def test_a_block_aligned_beyond_the_area_never_fits(plain, tmp_path):
    assert agreed(plain, with_block(tmp_path / "a.so", 8, alignment=128)).errors != [None]


def test_descriptors_take_space_that_a_later_library_lacks(plain, tmp_path):
    greedy = with_block(tmp_path / "greedy.so", 496, "-mtls-dialect=gnu2")
    needy = with_block(tmp_path / "needy.so", 1400)
    assert agreed(plain, needy, greedy).errors == [None, None]
    assert agreed(plain, greedy, needy).errors[1] is not None


@pytest.mark.parametrize(
    ("version", "flags", "tunables", "refused"),
    [
        ((2, 40), [], "", False),
        ((2, 41), [], "", True),
        ((2, 41), ["-Wl,-z,execstack"], "", False),
        ((2, 42), [], "glibc.rtld.execstack=2", False),
    ],
)
def test_dlopen_will_not_make_the_stack_executable_from_2_41(
    tmp_path, version, flags, tunables, refused
):
    top = library(tmp_path / "top.so", "", "-Wl,-z,execstack")
    options = {"system_version": version, "variables": {"GLIBC_TUNABLES": tunables}}
    (outcome,) = simulate(driver(tmp_path, *flags), top, **options).outcomes
    assert [type(failure) for failure in outcome.failures] == [ExecutableStackRefused] * refused
