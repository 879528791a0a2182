"""Settings are read as each tool reads them. Nothing here is fetched."""

from datetime import UTC, datetime, timedelta

import pytest

from symgraph.indexes.condarc import channel_settings
from symgraph.indexes.pip_settings import pip_settings
from symgraph.indexes.poetry_settings import poetry_settings
from symgraph.indexes.uv_settings import newest_upload, uv_settings
from symgraph.model.errors import SymgraphError


def urls(settings):
    return [source.url for source in settings.sources]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def shell(tmp_path, server, monkeypatch):
    for name in ("PIP_CONFIG_FILE", "PIP_INDEX_URL"):
        monkeypatch.delenv(name)
    return {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "none")}


def test_pip_takes_the_shell_then_the_environment_then_the_user(tmp_path, shell):
    user = "[global]\nindex_url = https://user\nextra-index-url =\n https://a\n https://b\n"
    write(tmp_path / ".config/pip/pip.conf", f"{user}cert = /user.pem\nproxy = http://p%40")
    write(tmp_path / "env/pip.conf", "[install]\nindex-url = https://own\nuser = true\n")
    settings = pip_settings(shell | {"PIP_CERT": "/shell.pem"}, str(tmp_path / "env"))
    assert urls(settings)[-3:] == ["https://own", "https://a", "https://b"]
    assert (settings.connection.certificates, settings.options) == ("/shell.pem", ["--no-user"])
    assert settings.connection.proxy == "http://p%40"
    assert all(each.is_flat for each in pip_settings(shell | {"PIP_NO_INDEX": "1"}).sources)


def test_pip_follows_constraints_into_other_files_and_urls(tmp_path, shell, server):
    server.files["/base.txt"] = b"# why\ncore<2\n"
    (tmp_path / "c.txt").write_text(f"-c {server.url}/base.txt\r\nuser!=1\r\n", "utf-16")
    assert pip_settings(shell | {"PIP_CONSTRAINT": str(tmp_path / "c.txt")}).pins == [
        ("core<2", f"{server.url}/base.txt, line 2,"),
        ("user!=1", f"{tmp_path}/c.txt, line 2,"),
    ]
    with pytest.raises(SymgraphError, match=r"gone\.txt"):
        pip_settings(shell | {"PIP_CONSTRAINT": "gone.txt"})


def test_uv_takes_the_projects_indexes_limits_and_pins(tmp_path, shell):
    project = """
        [tool.uv]
        exclude-newer = "2025-01-01T00:00:00Z"
        constraint-dependencies = ["numpy<2"]
        index = [
            {name = "in-house", url = "https://own", ignore-error-codes = [403]},
            {name = "gpu", url = "https://gpu", explicit = true},
        ]
    """
    write(tmp_path / "app/pyproject.toml", project)
    write(tmp_path / ".config/uv/uv.toml", '[[index]]\nurl = "https://mirror"\ndefault = true')
    login = {"UV_INDEX_IN_HOUSE_USERNAME": "me", "UV_INDEX_IN_HOUSE_PASSWORD": "a@b"}
    settings = uv_settings(shell | login, "", str(tmp_path / "app"))
    assert urls(settings) == ["https://me:a%40b@own", "https://mirror"]
    own = settings.source_at("https://own/")
    assert (own.absent_statuses, own.newest) == ((403,), datetime(2025, 1, 1, tzinfo=UTC))
    assert [pin.text for pin in settings.pins] == ["numpy<2"]


def test_uv_pip_takes_the_settings_of_the_working_folder_or_beside_the_environment(
    tmp_path, shell, monkeypatch
):
    write(tmp_path / "app/uv.toml", 'index-url = "https://a"\n[pip]\nindex-url = "https://b"')
    for folder, options in (("app", []), ("", [f"--directory={tmp_path}/app"])):
        monkeypatch.chdir(tmp_path / folder)
        settings = uv_settings(shell, str(tmp_path / "app/.venv"), None)
        assert (urls(settings), settings.options) == (["https://b"], options)


@pytest.mark.parametrize("age", ["1 week", "P7D", "6 days, 24 hours", "PT168H"])
def test_a_limit_may_be_an_age(age):
    assert round((datetime.now(UTC) - newest_upload(age)) / timedelta(hours=1)) == 168
    with pytest.raises(SymgraphError, match="not understood"):
        newest_upload(f"{age} or so")


def test_a_primary_source_of_poetry_replaces_pypi(tmp_path, shell):
    write(tmp_path / "pyproject.toml", '[[tool.poetry.source]]\nname = "a"\nurl = "https://a"')
    write(tmp_path / "auth.toml", '[http-basic.a]\nusername = "me"\npassword = "pw"')
    settings = poetry_settings({"POETRY_CONFIG_DIR": str(tmp_path)}, str(tmp_path))
    assert urls(settings) == ["https://me:pw@a"]


def test_condarc(tmp_path, shell):
    user = "channels: [b, defaults]\nchannel_alias: https://alias/\ndefault_channels: [main]\n"
    write(tmp_path / ".condarc", f"{user}custom_channels: {{b: 'https://b/t/${{TOKEN}}'}}")
    write(tmp_path / "env/.condarc", "channels:\n  - a\nssl_verify: /a.pem\npinned_packages:\n")
    write(tmp_path / "env/conda-meta/pinned", "# why\nnumpy <2\n")
    settings = channel_settings(shell | {"TOKEN": "x"}, str(tmp_path / "env"))
    found = [url for channel in settings.channels for url in settings.urls(channel)]
    assert found[:3] == ["https://alias/a", "https://b/t/x/b", "https://alias/main"]
    assert settings.pins == [("numpy <2", f"{tmp_path}/env/conda-meta/pinned, line 2,")]
    assert settings.connection.certificates == "/a.pem"


@pytest.mark.parametrize("name", [".condarc", ".config/pip/pip.conf"])
def test_a_broken_file_is_named_and_not_quoted(tmp_path, shell, name):
    write(tmp_path / name, "channels: [https://me:secret@a")
    with pytest.raises(SymgraphError, match=name) as raised:
        channel_settings(shell) if name == ".condarc" else pip_settings(shell)
    assert "secret" not in str(raised.value)
