"""Has pip or uv install the very wheels that were simulated, from this disk and by their hashes."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from symgraph.commands.fix.applying.job import InstallJob, other_file, refused
from symgraph.commands.fix.search.steps import Batch
from symgraph.environment.filesystem import is_under
from symgraph.environment.overlay import files_to_add
from symgraph.environment.records import canonical
from symgraph.indexes.release import Release
from symgraph.installers.pip import Pip, direct_source

_UV_CHANGE = re.compile(r"(?m)^ ([-+]) ([\w.-]+)")


def apply_with_pip(job: InstallJob, pip: Pip, batch: Batch, is_locked: bool = False) -> None:
    """If `is_locked`, the project's own tool has checked the changes."""
    if not batch.releases:
        command = [*pip.remove(batch.actions).arguments]
        job.run(command, _without_uv_settings(job) if pip.is_uv else None)
        return
    folder = Path(tempfile.mkdtemp(dir=job.sources.catalog.download_cache.scratch))
    wanted = ["--no-deps", "--only-binary", ":all:", "-r", _offer(job, batch, folder)]
    local = ["--no-index", "--find-links", str(folder)]
    if pip.is_uv:
        options, variables = [*local, "--require-hashes"], _without_uv_settings(job)
    else:
        # Variables replace the user's own settings, while options would only add to them.
        variables = {**job.variables, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": folder.as_uri()}
        options = ["--disable-pip-version-check"]
        # A project's tool knows nothing of pip's settings, so they must not count.
        options += (
            ["--isolated", *local]
            if is_locked
            else job.sources.wheels(batch.package).settings.options
        )
        variables |= {"PIP_CONFIG_FILE": os.devnull} if is_locked else {}
    reinstall = ["--force-reinstall", "--no-cache-dir"]
    # In a plain folder, pip would delete each top-level folder that the wheel has a file in.
    temporary_target = folder / "target" if pip.target and not pip.is_uv else None
    place = ["--target", str(temporary_target)] if temporary_target else pip.place
    install = [*pip.start("install"), *options, *reinstall, *place, *wanted]
    if not pip.is_uv:
        _check_with_pip(job, install, [*pip.start("download"), *wanted], variables, batch.releases)
    elif not is_locked:
        _check_with_uv(job, batch)
    job.run(install, variables)
    if temporary_target and pip.target:
        _move_into(pip.target, temporary_target, job, batch)


def _offer(job: InstallJob, batch: Batch, folder: Path) -> str:
    """Put the wheels in `folder`, and return a requirements file that allows no others."""
    lines = []
    for old, new in batch.changes:
        assert new
        try:
            os.link(job.file_of(new), folder / new.filename)
        except OSError:
            shutil.copyfile(job.file_of(new), folder / new.filename)
        # A package from a URL must stay recorded as that, or it would later be fetched by name.
        source = direct_source(old, job.commands.setup) if old else []
        wanted = source[-1] if source else f"{new.package.name}=={new.package.version}"
        lines.append(f"{wanted} --hash=sha256:{job.sha256(new)}\n")
    (folder / "plan.txt").write_text("".join(lines), "utf-8")
    return str(folder / "plan.txt")


def _check_with_pip(
    job: InstallJob,
    install: list[str],
    download: list[str],
    variables: dict[str, str],
    releases: Sequence[Release],
) -> None:
    scratch = Path(tempfile.mkdtemp(dir=job.sources.catalog.download_cache.scratch))
    done = job.ask([*install, "--dry-run", "--report", str(scratch / "report")], variables)
    if b"no such option" in done.stderr:  # before pip 22.2, a download is the only dry run
        done = job.ask([*download, "--dest", str(scratch)], variables)
    if done.returncode:
        raise refused("pip", done.stdout + done.stderr)
    if (scratch / "report").exists():
        items = json.loads((scratch / "report").read_bytes())["install"]
        names = {canonical(item["metadata"]["name"]) for item in items}
    else:
        names = {canonical(path.name.partition("-")[0]) for path in scratch.iterdir()}
    job.require_only_planned("pip", names)
    for release in releases:
        if canonical(release.package.name) not in names:
            raise other_file("pip", release)


def _check_with_uv(job: InstallJob, batch: Batch) -> None:
    """Do a dry run with the user's settings and indexes. The real install does not use them."""
    done = job.ask([*batch.command, "--dry-run", "--no-require-hashes", "--color=never"])
    if done.returncode:
        raise refused("uv", done.stderr)
    changes = _UV_CHANGE.findall(done.stderr.decode(errors="replace"))
    job.require_only_planned("uv", (name for _, name in changes))


def _without_uv_settings(job: InstallJob) -> dict[str, str]:
    others = {name: value for name, value in job.variables.items() if not name.startswith("UV_")}
    return others | {"UV_NO_CONFIG": "1", "UV_LINK_MODE": "copy"}


def _move_into(target: str, installed: Path, job: InstallJob, batch: Batch) -> None:
    ownership = job.commands.setup.environment.ownership
    old = {p for package, _ in batch.changes if package for p in ownership.paths_to_remove(package)}
    for path in (Path(path) for path in old if is_under(path, target) and path != target):
        if path.is_dir() and path.suffix.endswith("-info"):
            shutil.rmtree(path)
        elif not path.is_dir():
            path.unlink(missing_ok=True)
            for parent in (each for each in path.parents if Path(target) in each.parents):
                with suppress(OSError):  # unless it has other files
                    parent.rmdir()
    for new, stored in files_to_add(str(installed), target).items():
        os.makedirs(os.path.dirname(new), exist_ok=True)
        Path(new).unlink(missing_ok=True)
        shutil.move(stored, new)
