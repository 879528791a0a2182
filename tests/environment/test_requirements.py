"""Requirements are read by the rules of whoever declared them."""

import json

import pytest

from symgraph.environment.requirements import Requirements, conda_pin
from symgraph.model.options import Options
from symgraph.model.package import Package
from symgraph.simulate.opening import open_world
from tests.environments import Prefix, distribution


@pytest.mark.parametrize(
    ("spec", "version", "build", "allowed"),
    [
        ("openssl >=3.0", "1.1.1w", "0", False),
        ("openssl >=1.1.1k,<1.1.2a", "1.1.1w", "0", True),
        ("x 1.0|2.0", "3", "0", False),
        ("x 1.0|2.0", "2.0", None, True),
        ("x=1.2", "1.2.3", "0", True),
        ("x 1.2.*", "1.20", "0", False),
        ("x >=1 cpu_*", "2", "cuda_0", False),
        ("x >=1 cpu_*", "2", None, True),
        ('x[version=">=3"]', "2", "0", False),
        ("conda-forge::x >=3", "2", "0", False),
        ("x >=>", "2", "0", True),
        ("x >=1", "!!", "0", True),
    ],
)
def test_match_specs(spec, version, build, allowed):
    assert conda_pin(Package("a", "1", "conda"), spec).allows(version, build) is allowed


def test_what_applies_what_is_unmet_and_what_a_change_would_break(tmp_path):
    env = Prefix(tmp_path)
    env.pip("core", "1.5")
    requires = [
        'core<1.0; python_version < "3.9"',
        'Core>=2; python_full_version >= "3.12.0" and sys_platform == "linux"',
        'colorama; os_name == "nt"',
        'pytest; extra == "test"',
        "not a requirement",
        "absent",
    ]
    env.pip("user", "1.0", requires=requires)
    env.pip("other", "1.0", requires=["core<2"])
    env.conda("zlib", "1.2")
    record = env.conda("png", "1", depends=["__glibc >=2.17", "zlib"])
    constrains = {"constrains": ["zlib >=1.3", "unused <0"]}
    record.write_text(json.dumps(json.loads(record.read_text()) | constrains))

    with open_world([str(tmp_path)], Options(variables={}, cache=False, jobs=0)) as world:
        requirements, named = Requirements(world.environment), world.environment.ownership.named
        assert [*map(str, requirements.of(named("user")))] == ["Core>=2", "absent"]
        assert str(requirements.broken(named("user"), named("core"))) == "Core>=2"
        assert requirements.broken(named("other"), named("core")) is None
        assert [*map(str, requirements.absent(named("user")))] == ["absent"]
        assert [p.requirer.name for p in requirements.would_break(named("core"), "2")] == ["other"]
        assert str(requirements.broken(named("png"), named("zlib"))) == "zlib >=1.3"
        assert requirements.absent(named("png")) == []


def test_a_copy_inside_another_package_meets_no_requirement(tmp_path):
    env = Prefix(tmp_path)
    env.pip("core", "2")
    env.pip("app", "1", requires=["core", "helper"])
    for name in ("core", "helper"):
        distribution(env.site / "tools/_vendor", name, "1")
    with open_world([str(env.root)], Options(variables={}, cache=False, jobs=0)) as world:
        environment = world.environment
        environment.binaries_under(environment.roots)
        absent = Requirements(environment).absent(Package("app", "1", "pip"))
        assert [pin.name for pin in absent] == ["helper"]
        assert environment.ownership.named("core").version == "2"
