"""Builds the environments of environments.toml."""

import shutil
import subprocess
import tomllib
from pathlib import Path

CONDA_FORGE = ["--override-channels", "-c", "conda-forge"]
RECIPES = tomllib.loads(Path(__file__).with_name("environments.toml").read_text())


def conda_create(prefix: Path, *specs: str) -> None:
    command = ["micromamba", "create", "-q", "-y", *CONDA_FORGE, "-p", prefix]
    subprocess.run([*command, *specs], check=True)


def pip_install(prefix: Path, *arguments: str | Path) -> None:
    pip = [prefix / "bin/python", "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "--only-binary=:all:", *arguments], check=True)


def build(folder: Path, name: str) -> Path:
    """The prefix of the environment `name`, which is built unless it is there."""
    recipe, home = RECIPES[name], folder / name
    prefix = home / "env"
    if (home / "aside").exists():  # a trial was killed while a broken copy was in its place
        shutil.rmtree(prefix, ignore_errors=True)
        (home / "aside").rename(prefix)
    if (home / "built").exists():
        return prefix
    shutil.rmtree(home, ignore_errors=True)
    base = home / "base" if recipe.get("venv") else prefix
    conda_create(base, f"python={recipe['python']}", "pip", *recipe.get("conda", ()))
    if recipe.get("venv"):
        subprocess.run([base / "bin/python", "-m", "venv", prefix], check=True)
    if "pip" in recipe:
        pip_install(prefix, *recipe["pip"])
    (home / "built").touch()
    return prefix
