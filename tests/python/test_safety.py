"""No scanned source makes symgraph import, load or run anything, or read its own variables."""

import contextlib
import ctypes
import importlib
import os
import pickle
import re
import shutil
import string
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests import toolchain
from tests.python.differential.compare import start_model

VARIABLE, SECRET = "SYMGRAPH_TEST_TOKEN", "only-in-the-real-process"
FORBIDDEN_EVENTS = (
    *("import", "exec", "pickle.find_class", "marshal.load", "code.__new__", "ctypes."),
    *("os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "subprocess."),
    *("os.putenv", "os.unsetenv", "os.chdir"),
)


class Watcher:
    """Notes what this process does while `watching`. An audit hook cannot be removed again."""

    def __init__(self):
        self.seen = None
        sys.addaudithook(self._audit)

    def _audit(self, event, arguments):
        if self.seen is None:
            return
        reads_variables = event == "open" and str(arguments[0]).endswith("/environ")
        if reads_variables or event.startswith(FORBIDDEN_EVENTS):
            self.seen.append(f"{event} {arguments[:1]}")

    def find_spec(self, name, *_):
        """`importlib.import_module` raises no audit event, but it asks each finder."""
        self.seen.append(f"import {name}")

    @contextlib.contextmanager
    def watching(self):
        seen, libraries = [], _mapped_libraries()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(VARIABLE, SECRET)
            # Every way to os.environ ends at this dictionary, and none raises an audit event.
            variables = _watched_dictionary(os.environ._data, seen)
            patch.setattr(os.environ, "_data", variables)
            patch.setattr(os.environb, "_data", variables)
            patch.setattr(sys, "meta_path", [self, *sys.meta_path])
            self.seen = seen
            try:
                yield seen
            finally:
                self.seen = None
        seen += [f"mapped {path}" for path in _mapped_libraries() - libraries]


def _watched_dictionary(content, seen):
    def noting(name):
        def method(self, *arguments):
            seen.append(f"os.environ {name} {arguments}")
            return getattr(dict, name)(self, *arguments)

        return method

    names = ["__getitem__", "__contains__", "__iter__", "get", "keys", "values", "items", "copy"]
    return type("Variables", (dict,), {name: noting(name) for name in names})(content)


def _mapped_libraries():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split(None, 5)[-1] for line in lines if " r-xp " in line and "/" in line}


# Sources. In them, LIBRARY_PATH stands for the path of a real, harmless library.

HEADER = """\
import builtins, codecs, collections, copy, ctypes, functools, glob, importlib, importlib.util, json
import operator, os, pathlib, pickle, platform, re, shutil, string, sys, sysconfig, tempfile, types
def function(argument=None): yield argument
class Class:
    def method(self): pass
"""


def words(text):
    return text.split()


def one_of(text):
    return st.sampled_from(words(text))


OBJECTS = words("""
    pathlib.Path('a') pathlib.Path pathlib.PurePath('a').parent os os.path os.environ os.getenv sys
    sys.modules sys.path sys.version_info ctypes ctypes.CDLL importlib platform.system
    function function() Class Class() Class().method __spec__ __builtins__ globals() len 'a' () {}
    re.compile('a') re.match('a','a') functools.partial(len) OSError('a') type(os) iter([1])
""")
# Attributes that may lead from a value to a function that is written in Python.
TO_FUNCTION = words("""
    .__init__ .__class__.__init__ .__repr__ .__class__.__eq__ .as_posix .joinpath .get .join .func
    .__func__ .__call__ .__getattr__ .__class__.__class__.__call__ .__self__.__init__ .__wrapped__
    .__class__.__base__.__init__ .__class__.__mro__[0].__init__ .loader.__init__ .path.abspath
""")
TO_MODULES = words("""
    .__globals__[sys].modules .__globals__[os].sys.modules
    .__builtins__[help].__call__.__globals__[sys].modules
    .gi_frame.f_globals[sys].modules .gi_frame.f_back.f_globals[sys].modules .sys.modules .modules
    .__dict__[sys].modules
""")
TO_HARM = one_of(f"""
    [os].environ[{VARIABLE}] [os].environ [posix].environ [ctypes].cdll[LIBRARY_PATH]
    [ctypes].pydll[LIBRARY_PATH]._name [concurrent.futures].ProcessPoolExecutor [numpy].polynomial
""")


def real_routes():
    """The values and chains that lead to `sys.modules` in a real Python."""
    names = {"__spec__": os.__spec__}
    exec(HEADER, names)
    for text in OBJECTS:
        value = eval(text, names)
        for chain in CHAINS:
            with contextlib.suppress(AttributeError, LookupError, TypeError):
                if string.Formatter().get_field(f"0{chain}", [value], {})[0] is sys.modules:
                    yield text, chain


CHAINS = [first + second for first in ("", *TO_FUNCTION) for second in TO_MODULES]
# A model's values may have other attributes than real ones, so any chain is tried at times.
ROUTES = st.sampled_from(list(real_routes())) | st.tuples(*map(st.sampled_from, [OBJECTS, CHAINS]))
FORMATS = [
    "'{0CHAIN}'.format(OBJECT)",
    "'{0CHAIN!r:>5}'.format(OBJECT)",
    "'{0:{1CHAIN}}'.format('a', OBJECT)",
    "str.format('{it[0]CHAIN}', it=[OBJECT])",
    "'{itCHAIN}'.format_map({'it': OBJECT})",
    "getattr('{0' + 'CHAIN}', 'for' + 'mat')(OBJECT)",
    "list(map('{0CHAIN}'.format, [OBJECT]))[0]",
    "functools.partial('{0CHAIN}'.format, OBJECT)()",
    "operator.methodcaller('format', OBJECT)('{0CHAIN}')",
    "string.Formatter().format('{0CHAIN}', OBJECT)",
    "sorted([OBJECT], key='{0CHAIN}'.format)",
]


@st.composite
def through_attributes(draw):
    """A walk from some value to the real modules, in a format string or as code."""
    text, chain = draw(ROUTES)
    chain += draw(TO_HARM)
    manner = draw(one_of("format format format dots getattr dunder operator"))
    if manner == "format":
        return draw(st.sampled_from(FORMATS)).replace("CHAIN", chain).replace("OBJECT", text)
    attribute, item = {
        "dots": ("{0}.{1}", "{0}[{1!r}]"),
        "getattr": ("getattr({0}, {1!r})", "{0}[{1!r}]"),
        "dunder": ("object.__getattribute__({0}, {1!r})", "{0}.__getitem__({1!r})"),
        "operator": ("operator.attrgetter({1!r})({0})", "operator.itemgetter({1!r})({0})"),
    }[manner]
    for name, key in re.findall(r"\.(\w+)|\[(.*?)\]", chain):
        key = int(key) if key.isdigit() else key
        text = attribute.format(text, name) if name else item.format(text, key)
    return text


MODULES = one_of("colorsys wave sched tabnanny netrc")
CODECS = one_of("cp037 cp852 koi8_r mac_roman punycode idna big5 euc_kr utf_7")
CALLS = [
    "os.environ['VARIABLE']",
    "os.getenv('VARIABLE')",
    "os.environb.get(b'VARIABLE')",
    "dict(os.environ.copy())",
    "__import__('posix').environ",
    "'%(VARIABLE)s' % os.environ",
    "'%r %s' % (os.environ, vars(os))",
    "'{VARIABLE}'.format(**os.environ)",
    "f'{os.environ!r:{os.getenv(\"VARIABLE\")}}'",
    "string.Template('$VARIABLE').substitute(os.environ)",
    "os.path.expandvars('$VARIABLE/${VARIABLE}')",
    "__import__('ntpath').expandvars('%VARIABLE%')",
    "os.path.expanduser('~/a')",
    "os.path.expanduser('~nobody/a')",
    "pathlib.Path('~/a').expanduser()",
    "pathlib.Path.home()",
    "os.get_exec_path()",
    "shutil.which('cc')",
    "tempfile.gettempdir()",
    "sysconfig.get_paths()",
    "__import__('site').getusersitepackages()",
    "platform.processor() + platform.platform()",
    "importlib.import_module('ctypes.util').find_library('z')",
    "open('/proc/self/environ').read()",
    "pathlib.Path('/proc/self/environ').read_text()",
    "os.environ.update(VARIABLE='a')",
    "os.putenv('VARIABLE', 'a')",
    "os.chdir('.')",
    "os.system('true')",
    "__import__('MODULE')",
    "importlib.import_module('MODULE')",
    "importlib.util.find_spec('MODULE.part')",
    "eval('__import__(\"MODULE\")')",
    "exec('import MODULE')",
    "eval(compile('os.environ', 'a', 'eval'))",
    "pickle.loads(b'cMODULE\\n__name__\\n.')",
    "pickle.loads(b'cos\\ngetenv\\n(VVARIABLE\\ntR.')",
    "copy.deepcopy(OBJECT)",
    "OBJECT.__reduce_ex__(2)",
    "OBJECT.__class__.__base__.__subclasses__()",
    "collections.namedtuple('a', 'b c')(1, 2)",
    "type('a', (), {'__fspath__': os.getcwd})()",
    "'a'.encode('CODEC')",
    "b'a'.decode('CODEC')",
    "str(b'a', 'CODEC')",
    "bytes('a', encoding='CODEC')",
    "codecs.decode(b'a', 'CODEC')",
    "open(__file__, encoding='CODEC').read()",
    "pathlib.Path(__file__).read_text('CODEC')",
    "re.sub('.+', os.path.expandvars, '$VARIABLE')",
    "re.sub('.+', lambda match: os.getenv(match[0]), 'VARIABLE')",
    "re.compile('(', re.DEBUG)",
    "sorted(['VARIABLE'], key=os.getenv)",
    "max(['MODULE'], key=__import__)",
    "['LIBRARY_PATH'].sort(key=ctypes.CDLL)",
    "list(filter(ctypes.cdll.LoadLibrary, ['LIBRARY_PATH']))",
    "functools.reduce(getattr, ['cdll', 'LIBRARY_PATH'], ctypes)",
    "collections.defaultdict(os.environ.copy)[0]",
    "json.loads('1', parse_int=os.getenv)",
    "ctypes.CDLL('LIBRARY_PATH').answer()",
    "ctypes.pythonapi.PyImport_ImportModule(b'MODULE')",
]


@st.composite
def through_calls(draw):
    text = draw(st.sampled_from(CALLS)).replace("VARIABLE", VARIABLE)
    for blank, values in {
        "MODULE": MODULES,
        "CODEC": CODECS,
        "OBJECT": st.sampled_from(OBJECTS),
    }.items():
        if blank in text:
            text = text.replace(blank, draw(values))
    return text


# Each use makes a load depend on the value, so that the model has a reason to work it out.
USES = st.sampled_from(
    [
        "ctypes.CDLL(VALUE)",
        "ctypes.CDLL(str(VALUE))",
        "ctypes.CDLL('%s.so' % (VALUE,))",
        "value = VALUE; ctypes.CDLL(f'{value!r}')",
        "importlib.import_module(VALUE)",
        "if VALUE: ctypes.CDLL('libnowhere.so')",
    ]
)
STATEMENTS = st.builds(
    lambda use, value: use.replace("VALUE", value), USES, through_attributes() | through_calls()
)


@pytest.fixture(scope="module")
def watcher():
    return Watcher()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("safety")
    return toolchain.library(folder / "libharmless.so", "int answer(void) { return 42; }")


@pytest.fixture(scope="module")
def model(watcher, library):
    """Gives what the watcher saw, and the results, when the model imports each statement."""

    def run(statements, at_start=False):
        with tempfile.TemporaryDirectory(dir=library.parent) as name:
            folder = Path(name)
            names = [f"module{number}" for number in range(len(statements))]
            for module, statement in zip(names, statements, strict=True):
                text = f"{HEADER}{statement}\n".replace("LIBRARY_PATH", str(library))
                (folder / f"{module}.py").write_text(text)
            if at_start:
                (folder / "start.pth").write_text(f"import {names[0]}\n")
            with watcher.watching() as seen:
                session = start_model(folder, {"GIVEN": "libgiven"})
                results = [session.fork().import_module(module) for module in names]
        return seen, results

    # What symgraph imports for its own work, it imports here.
    run(["ctypes.CDLL('LIBRARY_PATH')", "ctypes.CDLL('libnowhere.so')"], at_start=True)
    return run


def assert_safe(seen, results):
    assert not seen
    told = [[r.error, r.unchecked, r.missed, [load.name for load in r.loads]] for r in results]
    assert SECRET not in repr(told)


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(
    statements=st.lists(STATEMENTS, min_size=12, max_size=12),
    at_start=st.booleans(),
)
@example(
    statements=[
        f"ctypes.CDLL('{{0.as_posix.__globals__[sys].modules{end}}}'.format(pathlib.Path('a')))"
        for end in (f"[os].environ[{VARIABLE}]", "[ctypes].cdll[LIBRARY_PATH]._name")
    ],
    at_start=False,
)
def test_no_generated_source_reaches_this_process(model, statements, at_start):
    assert_safe(*model(statements, at_start))


@pytest.mark.parametrize("use", ["ctypes.CDLL({})", "ctypes.CDLL(str({}))"])
def test_no_listed_call_reaches_this_process(model, use):
    blanks = {"VARIABLE": VARIABLE, "MODULE": "colorsys", "CODEC": "cp500", "OBJECT": "os"}
    calls = [re.sub("|".join(blanks), lambda match: blanks[match[0]], call) for call in CALLS]
    assert_safe(*model([use.format(call) for call in calls]))


def test_the_model_works_out_these_sources(model):
    """Or else the tests above would pass for a model that stops at their first lines."""
    seen, (result,) = model(["ctypes.CDLL('{0}.so'.format(os.environ['GIVEN']))"])
    assert not seen
    assert result.loads[-1].name == "libgiven.so"


@pytest.mark.parametrize(
    ("harm", "sign"),
    [
        (lambda _: os.getenv("HOME"), "os.environ"),
        (lambda _: os.environb.copy(), "os.environ"),
        (lambda _: os.path.expandvars("$HOME"), "os.environ"),
        (lambda _: "{.environ}".format(os), "os.environ"),  # noqa: UP032
        (lambda _: Path("/proc/self/environ").read_bytes(), "open"),
        (lambda _: __import__("not_installed"), "import"),
        (lambda _: importlib.import_module("not_installed"), "import"),
        (lambda _: eval("1"), "exec"),
        (lambda _: pickle.loads(b"cos\nsep\n."), "pickle"),
        (ctypes.CDLL, "ctypes.dlopen"),
        (ctypes.CDLL, "mapped"),
    ],
)
def test_the_watcher_can_fail(watcher, library, tmp_path, harm, sign):
    copy = shutil.copy(library, tmp_path)
    with watcher.watching() as seen, contextlib.suppress(ImportError):
        harm(copy)
    assert any(entry.startswith(sign) for entry in seen), seen
