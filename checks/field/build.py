"""Builds the environments of environments.toml."""

import shutil
from pathlib import Path

from checks.harness import conda, pip, read_toml, venv

RECIPES = read_toml("field/environments.toml")


def install_wheels(prefix: Path, *arguments: str) -> None:
    pip("install", "--no-compile", "--only-binary=:all:", *arguments, prefix=prefix)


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
    if recipe.get("venv"):
        venv(prefix, recipe["python"], *recipe.get("conda", ()))
    else:
        conda(prefix, f"python={recipe['python']}", "pip", *recipe.get("conda", ()))
    if "pip" in recipe:
        install_wheels(prefix, *recipe["pip"])
    (home / "built").touch()
    return prefix
