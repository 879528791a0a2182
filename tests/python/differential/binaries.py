"""The few compiled files of the random packages. Each is both a library and an extension module."""

from tests import toolchain

MODULE_NAMES = [f"_ext{number}" for number in range(200)]

# Written against the stable ABI, so that Python's headers are not needed.
_MODULE = """
void *PyModuleDef_Init(void *), *PyBool_FromLong(long);
int answer(void) { return 42; }
static void *available(void *self, void *none) { return PyBool_FromLong(1); }
static struct { char *name; void *call; int flags; char *doc; } methods[2] = {
    {"available", available, 4 /* METH_NOARGS */}};
static struct { long count; void *base[4]; char *name, *doc; long size; void *methods, *rest[4]; }
    definition = {1, {0}, "native", 0, 0, methods};
static void *init(void) { return PyModuleDef_Init(&definition); }
""" + "".join(f'void *PyInit_{n}(void) __attribute__((alias("init")));\n' for n in MODULE_NAMES)


def build(folder):
    """The bytes of each kind of file.

    `good` and `giver` load, and `missing` never does. `needy` needs a symbol of `giver` to be
    global, unless it is bound lazily. `dependent` needs `giver` loaded, as no search finds it.
    """

    def compiled(name, source="", soname="", **options):
        flags = ["-s", "-Wl,-z,lazy,-z,noseparate-code"]
        return toolchain.library(folder / name, _MODULE + source, *flags, soname=soname, **options)

    giver = compiled("giver", "int given(void) { return 1; }", soname="libgiver.so.1")
    absent = toolchain.library(folder / "libabsent.so.2")
    files = [
        giver,
        compiled("good"),
        compiled("missing", needs=[absent]),
        compiled("needy", "int given(void); int use(void) { return given(); }"),
        compiled("dependent", needs=[giver]),
    ]
    return {file.name: file.read_bytes() for file in files}
