from symgraph.loader.failures import SymbolsNotFound, VersionNotFound
from symgraph.loader.process import Mode
from tests.loader.differential.bench import agreed, driver, simulate
from tests.toolchain import library

CALLS_F = "int f(); int g() { return f(); }"


def test_a_filters_target_comes_before_it(plain, tmp_path):
    library(tmp_path / "libreal.so", "int f() {}")
    options = ["-Wl,--filter=libreal.so", "-Wl,--auxiliary=libabsent.so"]
    shim = library(tmp_path / "libshim.so", "int f() {}", options[0], rpath="$ORIGIN")
    extra = library(tmp_path / "libextra.so", "", options[1])
    top = library(tmp_path / "top.so", CALLS_F, needs=[shim, extra], rpath="$ORIGIN")
    assert agreed(plain, top).provider("top.so", "f") == "libreal.so"


def test_a_filter_moves_its_loaded_target_behind_a_namesake(plain, tmp_path):
    first, second = (library(tmp_path / folder / "libtwin.so") for folder in "ab")
    shim = library(tmp_path / "libshim.so", "", "-Wl,--filter=libtwin.so")
    library(second, "int f() {}")
    top = library(tmp_path / "top.so", CALLS_F, needs=[first])
    model = agreed(plain, first, second, top, shim, top)
    assert model.errors[2::2] == [f"{top}: undefined symbol: f", None]


def test_a_lazy_call_that_nothing_satisfies_is_a_warning_until_a_provider_comes(plain, tmp_path):
    top, late = library(tmp_path / "top.so", CALLS_F), library(tmp_path / "late.so", "int f() {}")
    model = agreed(plain, f"lazy:{top}", f"global:{late}")
    (warning,) = model.outcomes[0].warnings
    assert warning.message == f"{plain}: symbol lookup error: {top}: undefined symbol: f"
    assert model.provider("top.so", "f") == "late.so"


def test_every_file_with_missing_symbols_is_reported_in_order_of_relocation(plain, tmp_path):
    leaf = library(tmp_path / "libleaf.so", "int a(), b(); int f() { return a() + b(); }")
    top = library(tmp_path / "top.so", "extern int c; int *p = &c;", needs=[leaf], rpath="$ORIGIN")
    failures = agreed(plain, top).outcomes[0].failures
    assert all(isinstance(failure, SymbolsNotFound) for failure in failures)
    names = [sorted(failure.requester.binary.imports.names(failure.rows)) for failure in failures]
    assert names == [["a", "b"], ["c"]]


def test_a_fork_leaves_its_parent_alone(plain, tmp_path):
    provider, top = library(tmp_path / "p.so", "int f() {}"), library(tmp_path / "top.so", CALLS_F)
    parent = simulate(plain).process
    child = parent.fork()
    assert child.open(str(provider), Mode.GLOBAL).error is None
    assert child.open(str(top)).error is None
    assert parent.open(str(top)).error == f"{top}: undefined symbol: f"


def test_a_provider_without_version_definitions_draws_a_complaint_only_at_start_up(tmp_path):
    provider = library(tmp_path / "libp.so", "int f() {}", versions="V1 { f; };")
    user = library(tmp_path / "libuser.so", CALLS_F, needs=[provider], rpath="$ORIGIN")
    program = driver(tmp_path, user, "-Wl,-rpath=$ORIGIN")
    library(provider, 'int f() { puts(""); }')
    (warning,) = agreed(program).start.warnings
    assert isinstance(warning, VersionNotFound)
    text = f"no version information available (required by {user})"
    assert warning.message == f"{program}: {provider}: {text}"


def test_packed_relocations_need_their_marker_version(plain, tmp_path):
    source = 'static int x, *volatile p = &x; int f() { return puts("") + *p; }'
    top = library(tmp_path / "top.so", source, "-Wl,-z,pack-relative-relocs")
    assert agreed(plain, top).errors == [None]
    older = simulate(plain, top, system_version=(2, 35)).outcomes[0].failures[0]
    assert older.needed == (2, 36)
    # Make the marker one more need of GLIBC_2.2.5, by its name and by its hash.
    data = top.read_bytes().replace(b"GLIBC_ABI_DT_RELR", b"GLIBC_2.2.5".ljust(17, b"\0"))
    top.write_bytes(data.replace(bytes.fromhex("420efd00"), bytes.fromhex("751a6909")))
    assert "DT_RELR without GLIBC_ABI_DT_RELR" in agreed(plain, top).errors[0]
