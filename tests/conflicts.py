"""Pairs of tiny packages that each work alone, and really crash in one order of imports.

Each function installs one pair into a real Python's site-packages. The names of the two packages
are in the order that crashes.
"""

import venv

from tests.environments import distribution
from tests.toolchain import library

OPENS = """import ctypes, os
native = ctypes.CDLL(os.path.dirname(__file__) + '/libnative.so', ctypes.{})
native.start()
"""
CRASH = "*(volatile int *)0 = 0"
MODULE = """
void *PyModule_Create2(void *, int);
static struct { long count; void *base[4]; char *name, *doc; long size; void *rest[5]; }
    definition = {1, {0}, "NAME", 0, -1};
void *PyInit_NAME(void) { start(); return PyModule_Create2(&definition, 1013); }
"""


def make_environment(root):
    venv.create(root, symlinks=True)
    return next(root.glob("lib/python*/site-packages"))


def package(site, name, code, *flags, mode="RTLD_LOCAL", first="", needs=(), more=()):
    """Importing it opens its library, and calls `start` there."""
    folders = ":".join(str(each.parent) for each in needs) or None
    native = site / name / "libnative.so"
    library(native, code, *flags, soname="", needs=needs, rpath=folders)
    (site / name / "__init__.py").write_text(first + OPENS.format(mode))
    distribution(site, name, "1.0", native, site / name / "__init__.py", *more)


def shared(site, name, code, *flags):
    """A library in a package of its own, which has no module."""
    file = library(site / f"{name}.libs/lib{name}.so.1", code, *flags)
    distribution(site, name, "1.0", file)
    return file


def half_of_a_class(site):
    """video has an old `init` of a class of the C++ library, and is global."""
    init, read = "_ZNSt13random_device7_M_initERKSs", "_ZNSt13random_device9_M_getvalEv"
    new = f"void {init}(int **p) {{ static int v; *p = &v; }} int {read}(int **p) {{ return **p; }}"
    package(
        site, "video", f"void {init}(int **p) {{ *p = 0; }} void start() {{}}", mode="RTLD_GLOBAL"
    )
    use = f"void start() {{ int *p; {init}(&p); {read}(&p); }}"
    package(site, "tensor", use, needs=[shared(site, "runtime", new)])


def captured_library(site):
    """net has a part of libpack in itself, and is the first to load the real one."""
    code = """void pack_reset(int **p) { static int v; *p = &v; }
        int pack_open(void) { int *p; pack_reset(&p); return *p; }"""
    pack = shared(site, "pack", code)
    package(site, "net", "void pack_reset(int **p) { *p = 0; } void start() {}", needs=[pack])
    package(site, "clip", "void start() { pack_open(); }", needs=[pack])


def unique_variable(site):
    """Two releases of one library share a unique variable, and the older one fills it."""
    for name, version in (("geo", 1), ("rule", 2)):
        code = f"""int _ZN3lib7versionE; __asm__(".type _ZN3lib7versionE, @gnu_unique_object");
            void _ZN3lib5startEv(void) {{
                if (!_ZN3lib7versionE) _ZN3lib7versionE = {version};
                if (_ZN3lib7versionE < {version}) {CRASH}; }}
            void start() {{ _ZN3lib5startEv(); }}"""
        package(site, name, code)


def two_allocators(site):
    """db has its own `new` and `delete`, and one call of the latter was inlined."""
    plain = "void *malloc(long); void *_Znwm(long n) { return malloc(n); }"
    package(site, "cluster", plain + "void start() {}", mode="RTLD_GLOBAL")
    own = f"""static char arena[64]; void *_Znwm(long n) {{ return arena; }}
        void start() {{ if (_Znwm(8) != arena) {CRASH}; }}"""
    package(site, "db", own)


def two_variables(site):
    """piece lends libonce its variable, and flow writes libonce's own."""
    once = shared(site, "once", "void (*once_call)(void); void once_run() { once_call(); }")
    package(site, "piece", "void (*once_call)(void); void start() {}", needs=[once])
    code = "extern void (*once_call)(void); static void f() {} void start() {"
    package(site, "flow", code + "once_call = f; once_run(); }", needs=[once])


def flag_left_on(site):
    """Each module of chem has a function that sets its own variable."""
    flags = "import os, sys\nsys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)\n"
    package(site, "babel", "void start() {}", first=flags)
    modules = []
    for name in ("aa", "bb"):
        code = f"""int *{name}_api; void import_api() {{ static int v; {name}_api = &v; }}
            static void start() {{ import_api(); *{name}_api = 1; }}"""
        path = site / f"chem/{name}.abi3.so"
        modules.append(library(path, code + MODULE.replace("NAME", name), soname=""))
    (site / "chem/__init__.py").write_text("from . import aa, bb")
    distribution(site, "chem", "1.0", site / "chem/__init__.py", *modules)


def with_no_sign(site):
    """The same code twice, with a private variable. Nothing in the tables shows harm."""
    filler = "".join(f"void registry_{number}() {{}}" for number in range(10))
    code = f"""void registry_add() {{ static int added; if (added++) {CRASH}; }}
        void start() {{ registry_add(); }} {filler}"""
    package(site, "proto", code, mode="RTLD_GLOBAL")
    package(site, "onnx", code + "int other;")


CONFLICTS = {
    half_of_a_class: ("video", "tensor"),
    captured_library: ("net", "clip"),
    unique_variable: ("geo", "rule"),
    two_allocators: ("cluster", "db"),
    two_variables: ("piece", "flow"),
    flag_left_on: ("babel", "chem"),
    with_no_sign: ("proto", "onnx"),
}
