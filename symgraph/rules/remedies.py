"""Commands in the words of each package manager. Every name is quoted for the shell."""

import shlex

from symgraph.environment.records import Requirement
from symgraph.model.package import Package
from symgraph.rules.wording import told_apart


def reinstall(package: Package | None) -> str:
    if package is None:
        return "restore the file from where it came"
    if package.manager == "R":
        return f"reinstall the R package {package.name}"
    if package.manager == "conda":
        return _run("conda install --force-reinstall", f"{package.name}={package.version}")
    flags = "--reinstall" if package.manager == "uv" else "--force-reinstall --no-cache-dir"
    return _run(f"{_pip(package)} install {flags} --no-deps", f"{package.name}=={package.version}")


def install(package: Package, requirement: Requirement) -> str:
    """Install the version of `package` that `requirement` asks for."""
    tool = "conda" if package.manager == "conda" else _pip(package)
    return _run(f"{tool} install", package.name + requirement.specifier)


def install_build(requirement: Requirement) -> str:
    """Install the variant of a conda package that `requirement` asks for."""
    return _run("conda install", requirement.text)


def upgrade(*packages: Package) -> str:
    """Upgrade packages of one manager together."""
    first = packages[0]
    tool = "conda update" if first.manager == "conda" else f"{_pip(first)} install --upgrade"
    return _run(tool, *(package.name for package in packages))


def uninstall(*packages: Package) -> str:
    first = packages[0]
    tool = "conda remove" if first.manager == "conda" else f"{_pip(first)} uninstall"
    return _run(tool, *(package.name for package in packages))


def keep_one(winner: Package | None, loser: Package) -> str:
    """Undo `winner`'s overwriting of a file. Removing it takes the shared file away too."""
    if winner is None:
        return reinstall(loser)
    if winner.manager == loser.manager == "conda":
        return f"move to builds that do not overlap, or remove one: {upgrade(loser, winner)}"
    kept = told_apart(loser, winner)
    return f"keep one of them. For {kept}: {uninstall(winner)}, then {reinstall(loser)}"


def rebuild(package: Package | None) -> str:
    """Build from source against what is installed."""
    command = "pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps"
    if package is None:
        return f"`{command}`"
    return _run(f"{command} --no-binary", package.name, package.name)


def _pip(package: Package) -> str:
    return "uv pip" if package.manager == "uv" else "pip"


def _run(command: str, *arguments: str) -> str:
    # A name from a record must not be taken for an option.
    return f"`{command} {shlex.join(argument.lstrip('-') for argument in arguments)}`"
