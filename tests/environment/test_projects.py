import base64
import hashlib

import pytest

from tests.environments import Prefix, report, run


@pytest.fixture(autouse=True)
def no_environment(monkeypatch, tmp_path):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_EXE", "MAMBA_ROOT_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("UV_PROJECT_ENVIRONMENT", raising=False)  # nox sets it when it uses uv
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("file", "folder"), [("pyproject.toml", ".venv"), ("pixi.toml", ".pixi/envs/default")]
)
def test_a_project_stands_for_its_environment(tmp_path, monkeypatch, file, folder):
    env = Prefix(tmp_path / folder)
    (tmp_path / file).touch()
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    for arguments in ([], [".."]):
        assert f"Checked {env.root}\n" in run("scan", *arguments).stdout
    assert f"The project's environment is {env.root}" in run("why", "main").stderr
    active = Prefix(tmp_path / "active")
    monkeypatch.setenv("CONDA_PREFIX", str(active.root))
    assert report("scan")["prefix"] == str(active.root)


def test_the_environment_that_poetry_uses(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").touch()
    (project / "poetry.toml").write_text(f'virtualenvs.path = "{tmp_path}/kept"')
    stem = "app-" + base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    (tmp_path / f"kept/{stem}-py3.11/conda-meta").mkdir(parents=True)
    used = Prefix(tmp_path / f"kept/{stem}-py3.12")
    (tmp_path / "kept/envs.toml").write_text(f'[{stem}]\nminor = "3.12"')
    assert report("scan", project)["environments"] == [str(used.root)]


def test_a_conda_environment_by_name(tmp_path, monkeypatch):
    env, listed = Prefix(tmp_path / "mamba/envs/study"), Prefix(tmp_path / "elsewhere/old")
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "mamba"))
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"{listed.root}\n{tmp_path}/gone\n")
    assert report("scan", "-n", "study")["prefix"] == str(env.root)
    assert report("scan", "-n", "old")["prefix"] == str(listed.root)
    assert "named gone. The known ones are old and study" in run("scan", "-n", "gone").stderr


def test_settings_nested_too_deeply_are_skipped_like_other_broken_ones(tmp_path):
    env = Prefix(tmp_path / ".venv")
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "poetry.toml").write_text("a = " + "[" * 5000)
    assert report("scan", tmp_path)["prefix"] == str(env.root)
