"""Recognising messages in logs as they come."""

import textwrap

import pytest

from symgraph.commands.explain.clean_log import cleaned
from symgraph.commands.explain.parse_log import recognise
from symgraph.commands.explain.traceback import logged_process


def read(log):
    """Each message's kind, then the names in it."""
    return [
        (
            m.kind,
            *filter(None, (m.symbol and m.symbol.name, m.library, m.version, m.file, m.module)),
        )
        for m in recognise(cleaned(log))
    ]


MESSAGES = {
    "ImportError: /e/m.so: undefined symbol: f": ("undefined-symbol", "f", "/e/m.so"),
    "p: symbol lookup error: /a.so: undefined symbol: f, version V_1": (
        ("undefined-symbol", "f", "V_1", "/a.so")
    ),
    "/a.so: symbol f, version V not defined in file libb.so with link time reference": (
        ("undefined-symbol", "f", "libb.so", "V", "/a.so")
    ),
    "OSError: /lib/libm.so.6: version `GLIBC_2.27' not found (required by /e/a.so)": (
        ("missing-version", "/lib/libm.so.6", "GLIBC_2.27", "/e/a.so")
    ),
    "p: error while loading shared libraries: liba.so.1: cannot open shared object file: No": (
        ("missing-library", "liba.so.1")
    ),
    "OSError('liba.so: wrong ELF class: ELFCLASS32')": ("wrong-machine", "liba.so"),
    "Error loading shared library liba.so: No such file or directory (needed by /e/m.so)": (
        ("missing-library", "liba.so", "/e/m.so")
    ),
    "Error relocating /e/m.so: f: symbol not found": ("undefined-symbol", "f", "/e/m.so"),
    "dlopen(/e/m.so, 0x0002): Symbol not found: _f\n  Referenced from: <0A-1B> /My Env/m.so\n"
    "  Expected in:     <2C-3D> /e/liba.dylib": (
        ("undefined-symbol", "_f", "/e/liba.dylib", "/My Env/m.so")
    ),
    "dlopen(/e/m.so, 0x0002): symbol not found in flat namespace '_f'": ("undefined-symbol", "_f"),
    "dlopen(/e/m.so, 0x0002): Library not loaded: '@rpath/liba.dylib'\n  Referenced from: "
    "'/e/m.so'\n  Reason: tried: '/e/liba.dylib' (no such file)": (
        ("missing-library", "@rpath/liba.dylib", "/e/m.so")
    ),
    "dlopen(/e/m.so, 0x0002): tried: '/e/m.so' (mach-o file, but is an incompatible architecture"
    " (have 'x86_64', need 'arm64')), '/usr/lib/m.so' (no such file)": ("wrong-machine", "/e/m.so"),
    "ImportError: DLL load failed while importing _C: Das Modul wurde nicht gefunden.": (
        ("dll-load-failed", "_C")
    ),
    'Error loading "C:\\Program Files\\e\\a.dll" or one of its dependencies.': (
        ("dll-load-failed", "C:\\Program Files\\e\\a.dll")
    ),
    "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.": (
        ("duplicate-runtime", "libomp.so", "libiomp5.so")
    ),
    "undefined symbol: a::f(int, long)\t(./m.so)": ("ldd-symbol", "a::f(int, long)", "./m.so"),
    "\tliba.so => not found": ("ldd-library", "liba.so"),
    "Program received signal SIGSEGV, Segmentation fault.": ("segfault",),
    "#0  0x00007ffff7fb9105 in f () from /e/liba.so": ("backtrace",),
    "terminate called after throwing an instance of 'c10::Error'": ("abort",),
    "liba.so.1: Kann die Shared-Object-Datei nicht öffnen: Datei": ("missing-library", "liba.so.1"),
    "liba.so: Ne peut ouvrir le fichier d'objet partagé: Aucun": ("missing-library", "liba.so"),
    "ImportError: liba.so.0: 无法打开共享对象文件: 没有那个文件或目录": (
        "missing-library",
        "liba.so.0",
    ),
    "/e/m.so: mauvaise classe ELF\xa0:\xa0ELFCLASS32": ("wrong-machine", "/e/m.so"),
    "Speicherzugriffsfehler (Speicherabzug geschrieben)": ("segfault",),
    "ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96": (
        ("c-api", "numpy.dtype")
    ),
    "RuntimeWarning: a.b size changed, may indicate binary incompatibility": (
        ("changed-size-warning", "a.b")
    ),
    "ImportError: a._b does not export expected C function f": ("c-api", "a._b"),
    "TypeError: C function a.b.f has wrong signature (expected int (void)": ("c-api", "a.b.f"),
    "AttributeError: _ARRAY_API not found": ("numpy-api", "numpy"),
    "RuntimeError: operator vision::nms does not exist": ("no-extension", "vision"),
    "AttributeError: '_OpNamespace' 'a' object has no attribute 'f'": ("no-extension", "a"),
    "WARNING[A]: Ab can't load C++/CUDA extensions.": ("no-extension", "Ab"),
    'Could not load the Qt platform plugin "xcb" in "" even though': ("qt-plugin", "xcb"),
    "libGL error: failed to load driver: swrast": ("graphics-driver", "swrast"),
    "[Driver Manager]Can't open lib '/o/liba-1.so.2' : file not found (0)": (
        ("odbc-driver", "/o/liba-1.so.2")
    ),
    "Can't open lib 'ODBC Driver 17 for SQL Server' : file not found": ("odbc-driver",),
    "ImportError: Unable to find zbar shared library": ("library-not-loaded", "zbar"),
    "ImportError: failed to find libmagic.  Check your": ("library-not-loaded", "libmagic"),
    'Could not find the GDAL library (tried "gdal")': ("library-not-loaded", "GDAL"),
    "Could not load library liba_b.so.8. Error: none": ("library-not-loaded", "liba_b.so.8"),
    "OSError: Could not load this library: /e/a.so": ("library-not-loaded", "/e/a.so"),
    "Unable to load any of {liba.so.9.1, liba.so.9}": ("library-not-found", "liba.so.9.1"),
    "OSError: PortAudio library not found": ("library-not-found", "PortAudio"),
    "ImportError: The 'enchant' C library was not found.": ("library-not-found", "enchant"),
    'no library called "cairo-2" was found': ("library-not-found", "cairo-2"),
    "OpenSSL version mismatch. Built against 30000020, you have 30200010": ("openssl-version",),
    "Failed to initialize NVML: Driver/library version mismatch": ("gpu-driver-version",),
    "E: (-1, 'a & b libxml2 library version mismatch')": ("library-version", "libxml2"),
    "run.sh: line 3: 31980 Bus error  python": ("bus-error",),
}


@pytest.mark.parametrize("log", MESSAGES)
def test_a_message_gives_its_names(log):
    assert read(log) == [MESSAGES[log]]


SYMBOL = "_ZN3c106detail19maybe_wrap_dim_slowEllb"
FILE = "/home/someone/miniconda3/envs/a-long-name/lib/python3.9/site-packages/pkg/m.so"
LOG = f"""Traceback (most recent call last):
  File "/home/someone/miniconda3/envs/a-long-name/lib/python3.9/site-packages/pkg/a.py", line 1
ImportError: {FILE}: undefined symbol: {SYMBOL}
done
"""


def each_line(change):
    return "".join(f"{change(line)}\n" for line in LOG.splitlines())


def cut(width):
    return each_line(lambda s: "\n".join(s[i : i + width] for i in range(0, len(s), width)))


@pytest.mark.parametrize(
    "log",
    [
        LOG.replace("\n", "\r\n"),
        cut(80).replace("\n", "\r\r\n"),
        LOG.replace(": ", "\x1b[0m: \x1b[1;31m"),
        each_line(lambda line: f"2024-05-01T10:00:00.1234567Z {line}"),
        each_line(lambda line: f"#12 3.456 [rank0]: {line}"),
        each_line(
            lambda line: textwrap.fill(line, 70, break_long_words=False, break_on_hyphens=False)
        ),
        *map(cut, (57, 80, 100)),
        "".join(f"[10:00:00] {line}\n" for line in cut(80).splitlines()),
    ],
)
def test_a_log_reads_the_same_however_it_was_pasted(log):
    assert read(log) == [("undefined-symbol", SYMBOL, FILE)]


def test_a_line_that_happens_to_fill_a_terminal_ends_at_a_blank_line():
    line = "/e/m.so: undefined symbol: f".rjust(80)
    assert read(f"{line}\n\nDuring handling of it") == [("undefined-symbol", "f", "/e/m.so")]


@pytest.mark.parametrize("width", [80, 100])
def test_a_wrapped_log_is_rejoined_below_a_longer_sentence(width):
    sentence = "I get this error each time that I start my script, and I do not know why. " * 3
    assert read(f"{sentence}\n{cut(width)}") == [("undefined-symbol", SYMBOL, FILE)]


def test_a_message_in_quoted_code_was_not_printed():
    assert read("    raise OSError('Unable to find zbar shared library')") == []
    assert read("Could not load the shared library\nFailed to open libraries") == []


def test_ordinary_output_holds_no_message():
    assert read("KeyError: 'symbol'\nversion 3 not found\nAborted by the user\n") == []


@pytest.mark.parametrize("piece", ["a", "/", "import ", ": undefined symbol: ", "dlopen(", "\x1b["])
def test_a_message_is_found_after_a_huge_line(piece):
    log = piece * (50_000 // len(piece)) + "\nx\nliba.so: file too short"
    assert read(log)[-1] == ("bad-file", "liba.so")
    assert logged_process(cleaned(log)).variables == {}


def steps(log):
    return list(map(str, logged_process(cleaned(log)).steps))


def test_a_command_line_gives_its_imports_and_loads_in_order():
    code = 'import a, b as c; CDLL("/e/libx.so", RTLD_GLOBAL); from d import e'
    assert steps(f"$ python -c '{code}'") == ["a", "b", "global:/e/libx.so", "d.e"]


def test_an_unexpanded_variable_is_completed_from_the_logs_paths():
    log = """frame #0: f() (0x1 in /opt/x/lib/liba.so)
    Aborted  LD_LIBRARY_PATH="$D/x/lib:/usr/y:$LD_LIBRARY_PATH" python"""
    assert logged_process(cleaned(log)).variables == {"LD_LIBRARY_PATH": "/opt/x/lib:/usr/y"}


def test_a_packages_own_imports_are_left_to_the_simulation():
    log = """File "train.py", line 2, in <module>
        import a.sub
      File "/e/site-packages/a/sub/__init__.py", line 1, in <module>
        import inner
      File "/e/site-packages/b/util.py", line 9, in helper"""
    assert steps(log) == ["a.sub"]
    assert logged_process(cleaned(log)).packages == {"a", "b"}


def test_a_crash_report_lists_its_frames_backwards():
    log = """Current thread 0x1 (most recent call first):
      File "/e/site-packages/b/io.py", line 9 in <module>
      File "/e/site-packages/a/__init__.py", line 7 in <module>"""
    assert steps(log) == ["a", "b.io"]
