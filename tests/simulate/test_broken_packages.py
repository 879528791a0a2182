"""A package that is of no use is an error, though `import package` works."""

import shutil

import pytest

from tests.environments import Prefix, problems, report
from tests.toolchain import library

UNDEFINED = "int absent(void); int f(void) { return absent(); }"


@pytest.fixture
def env(tmp_path):
    env = Prefix(tmp_path / "env")
    env.module("kit/__init__.py")
    return env


def severities(env):
    return [severity for severity, _, _ in problems("scan", env.root)]


@pytest.mark.parametrize(("module", "severity"), [("kit._c", "error"), ("kit.tests._c", "warning")])
def test_all_its_extension_modules_fail(env, module, severity):
    env.extension(module, UNDEFINED)
    assert severities(env) == [severity]


def test_a_helper_that_a_working_package_of_its_distribution_imports_is_not_broken(env):
    files = [env.extension("main._c"), env.module("main/__init__.py", "import kit, main._c")]
    env.pip("main", "1", *files, env.module("kit/__init__.py"), env.extension("kit._c", UNDEFINED))
    assert severities(env) == ["warning"]


def test_all_its_extension_modules_are_for_another_python(env):
    env.extension("kit._c", suffix=".cpython-39-x86_64-linux-gnu.so")
    assert severities(env) == ["error"]


@pytest.mark.parametrize(
    ("source", "severity"), [("from . import Image", "error"), ("", "warning")]
)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_one_that_its_python_modules_need_fails(env, source, severity, is_deleted):
    env.module("kit/Image.py", "from . import _core")
    for name in ("Draw", "Font"):
        env.module(f"kit/{name}.py", source)
    core = env.extension("kit._core", UNDEFINED)
    env.pip("kit", "1", core, env.extension("kit._math"))
    if is_deleted:
        core.unlink()
    (finding,) = report("scan", env.root)["findings"]
    assert finding["severity"] == severity
    assert ("`import kit.Image` fails" in finding["message"]) == (severity == "error")


@pytest.mark.parametrize(("name", "severity"), [("kit.Core", "error"), ("other", "warning")])
def test_the_one_that_its_extension_modules_import_fails(env, name, severity):
    env.extension("kit.Core", UNDEFINED)
    for module in ("kit.Gui", "kit.Sql"):
        env.extension(module, f'const char imported[] = "\\0{name}";')
    assert severities(env) == [severity]


def test_a_package_that_loads_its_own_core_has_only_an_optional_module_failing(env):
    env.module("kit/__init__.py", "from . import _core")
    env.extension("kit._core")
    env.extension("kit.gpu", UNDEFINED)
    assert severities(env) == ["warning"]


@pytest.mark.parametrize(("folder", "expected"), [("kit", ["error"]), ("kit/tests", [])])
def test_uninstalling_a_twin_takes_the_whole_module_away(env, folder, expected):
    files = env.extension("kit.tests._c"), env.extension("kit.kit")
    inner = library(env.site / "kit_headless.libs/libz-1.so")
    outer = library(inner.with_name("libpng-1.so"), needs=[inner] if expected else [])
    env.pip("kit-headless", "1", *files, inner, outer)
    shutil.rmtree(env.site / folder)
    assert severities(env) == expected


def test_an_unreached_library_whose_named_provider_lacks_a_symbol_is_a_warning(env):
    core = env.lib / "libcore.so.1"
    library(core, "int absent(void) {}", versions="CORE_1 { absent; };")
    library(env.lib / "plugins/libplugin.so", UNDEFINED, needs=[core])
    library(core, "int other(void) {}", versions="CORE_1 { other; };")
    (finding,) = report("scan", env.root)["findings"]
    assert (finding["severity"], finding["cause"]["kind"]) == ("warning", "version-skew")


@pytest.mark.parametrize(
    ("installed", "expected"), [("libcore.so.2", ["warning"]), ("libcore-0123abcd.so.2", [])]
)
def test_an_unreached_library_needs_another_major_version(env, tmp_path, installed, expected):
    library(env.lib / "plugins/libplugin.so", needs=[library(tmp_path / "libcore.so.1")])
    library(env.lib / installed)
    assert severities(env) == expected
