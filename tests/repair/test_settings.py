"""Settings are read as each tool reads them. Nothing here is fetched."""

import pytest

from symgraph.model.errors import SymgraphError
from symgraph.repair.indexes.condarc import channel_settings
from symgraph.repair.indexes.settings import wheel_settings


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def shell(tmp_path):
    return {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "none")}


def test_pip_takes_the_shell_then_the_environment_then_the_user(tmp_path, shell):
    user = "\ufeff[global]\nindex_url = https://user\nextra-index-url =\n https://a\n https://b\n"
    write(tmp_path / ".config/pip/pip.conf", f"{user}cert = /user.pem\nproxy = http://p%40")
    write(tmp_path / "env/pip.conf", "[install]\nindex-url = https://own\n")
    settings = wheel_settings("pip", shell | {"PIP_CERT": "/shell.pem"}, str(tmp_path / "env"))
    assert settings.indexes == ["https://own", "https://a", "https://b"]
    assert settings.connection.certificates == "/shell.pem"
    assert settings.connection.proxy == "http://p%40"
    assert wheel_settings("pip", shell | {"PIP_NO_INDEX": "1"}).indexes == []


def test_uv_takes_the_projects_indexes_sources_and_pins(tmp_path, shell):
    project = """
        [project]
        dependencies = ["numpy<2"]
        [tool.uv]
        index = [
            {name = "in-house", url = "https://own"},
            {name = "gpu", url = "https://gpu", explicit = true},
        ]
        sources = {Torch = {index = "gpu"}}
    """
    write(tmp_path / "app/pyproject.toml", project)
    write(tmp_path / ".config/uv/uv.toml", '[[index]]\nurl = "https://mirror"\ndefault = true')
    login = {"UV_INDEX_IN_HOUSE_USERNAME": "me", "UV_INDEX_IN_HOUSE_PASSWORD": "a@b"}
    settings = wheel_settings("uv", shell | login, project=str(tmp_path / "app"))
    assert settings.indexes == ["https://me:a%40b@own", "https://mirror"]
    assert (settings.own_indexes, settings.pins) == ({"torch": "https://gpu"}, ["numpy<2"])


def test_a_primary_source_of_poetry_replaces_pypi(tmp_path, shell):
    write(tmp_path / "pyproject.toml", '[[tool.poetry.source]]\nname = "a"\nurl = "https://a"')
    assert wheel_settings("poetry", shell, project=str(tmp_path)).indexes == ["https://a"]


def test_condarc(tmp_path, shell):
    user = "channels: [b, defaults]\nchannel_alias: https://alias/\ndefault_channels: [main]\n"
    write(tmp_path / ".condarc", f"{user}custom_channels: {{b: 'https://b/t/${{TOKEN}}'}}")
    write(tmp_path / "env/.condarc", "channels:\n  - a\nssl_verify: /a.pem\npinned_packages:\n")
    write(tmp_path / "env/conda-meta/pinned", "# why\nnumpy <2\n")
    settings = channel_settings(shell | {"TOKEN": "x"}, str(tmp_path / "env"))
    urls = [url for channel in settings.channels for url in settings.urls(channel)]
    assert urls[:3] == ["https://alias/a", "https://b/t/x/b", "https://alias/main"]
    assert (settings.pins, settings.connection.certificates) == (["numpy <2"], "/a.pem")


@pytest.mark.parametrize("name", [".condarc", ".config/pip/pip.conf"])
def test_a_broken_file_is_named_and_not_quoted(tmp_path, shell, name):
    write(tmp_path / name, "channels: [https://me:secret@a")
    with pytest.raises(SymgraphError, match=name) as raised:
        channel_settings(shell) if name == ".condarc" else wheel_settings("pip", shell)
    assert "secret" not in str(raised.value)
