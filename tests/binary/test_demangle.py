import string

import pycxxfilt
import pytest

from symgraph.binary import demangle as module
from symgraph.binary.demangle import demangle


def doubling_itanium(levels):
    numbers = (string.digits + string.ascii_uppercase)[:levels]
    return "_Z1f1AIiE" + "".join(f"S_IS{n}_S{n}_E" for n in numbers)


def nested_packs(levels):
    return "_Z1fIJ" + "i" * 40 + "EEv" + "DpFvT_" * levels + "E" * levels


def doubling_msvc(levels):
    name = "?$A@H@"
    for _ in range(levels):
        name = f"?$A@V{name}@V1@@"
    return f"?f@@YAXV{name}@@Z"


def doubling_rust(levels):
    digits = string.digits + string.ascii_lowercase + string.ascii_uppercase
    name, previous = "IC1fTuuE", 4
    for _ in range(levels):
        high, low = divmod(previous - 1, 62)
        name, previous = name + "T" + f"B{digits[high]}{digits[low]}_" * 2 + "E", len(name)
    return f"_R{name}E"


GROWING = [doubling_itanium, nested_packs, doubling_msvc, doubling_rust]


@pytest.fixture(autouse=True)
def no_earlier_failures():
    module._guard.cache_clear()


@pytest.mark.parametrize("grow", GROWING)
def test_a_name_that_stands_for_gigabytes_stays_mangled(grow):
    assert len(demangle(grow(3))) > 1.5 * len(demangle(grow(2)))
    assert demangle(grow(33)) == grow(33)
    assert demangle("_RNvC5crate4main") == "crate::main"


@pytest.mark.parametrize("name", [doubling_itanium(10), doubling_msvc(10), nested_packs(1)])
def test_a_name_that_only_looks_dangerous_is_demangled(name):
    assert not module._is_safe(name)
    assert demangle(name) == pycxxfilt.demangle(name)


def test_many_dangerous_names_start_only_a_few_processes(monkeypatch):
    monkeypatch.setattr(module, "MAX_FAILURES", 1)
    demangle(doubling_itanium(33))
    monkeypatch.delattr("subprocess.Popen")
    assert demangle(doubling_itanium(34)) == doubling_itanium(34)
    assert demangle("_Z1fv") == "f()"
