"""Changes a project. Its tool first writes only the lock file, which is that tool's dry run."""

import json
from collections.abc import Sequence
from typing import Any

from symgraph.commands.fix.applying.job import InstallJob, other_file, refused
from symgraph.commands.fix.search.steps import Batch
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.indexes.release import Release
from symgraph.installers.pixi import PixiProject
from symgraph.installers.projects import Project, read_lock
from symgraph.model.package import Package


def lock_project(job: InstallJob, project: Project, batches: Sequence[Batch]) -> None:
    """Update a uv or Poetry lock file only.

    Their own install would also change every package that differs from the lock file.
    """
    edits = [batch for batch in batches if batch.actions[0].mode is None]
    for batch in edits:
        if project.tool == "uv":
            wheels_only = (f"--no-build-package={each.package.name}" for each in batch.releases)
            python = job.commands.setup.environment.prefix
            # Or uv would write the indexes that the shell names into the project.
            raw = ["--raw-sources"] if batch.releases else []
            job.run([*batch.command, "--no-sync", f"--python={python}", *raw, *wheels_only])
        else:
            job.run([*batch.command, "--lock", "--no-interaction"])
    locked = read_lock(project.lock_file, FileSystem())

    def entries(package: Package) -> list[dict[str, Any]]:
        same = locked.get(canonical(package.name), ())
        return [each for each in same if _is_version(package, each.get("version"))]

    as_locked = (
        p
        for p in job.commands.setup.environment.ownership.installed
        if project.source_of(p) is not None
    )
    moved = (p.name for p in as_locked if canonical(p.name) in locked and not entries(p))
    job.require_only_planned(project.tool, moved)
    for release in (release for batch in edits for release in batch.releases):
        files = [f for e in entries(release.package) for f in e.get("wheels", e.get("files", ()))]
        if not any(_is_file(job, release, file) for file in files):
            raise other_file(project.tool, release)


def apply_with_pixi(job: InstallJob, project: PixiProject, batches: Sequence[Batch]) -> None:
    which = ["--manifest-path", project.place, f"--environment={project.environment}"]
    edits = [batch for batch in batches if batch.actions[0].mode is None]
    for batch in edits:
        job.run([*batch.command, "--no-install"])
    _check_pixi(job, which, [release for batch in batches for release in batch.releases])
    if edits:
        job.run(["pixi", "install", "--frozen", *which])
    # Installed files are hard links into the cache, so the damage may be there too.
    variables = {
        **job.variables,
        "PIXI_CACHE_DIR": str(job.sources.catalog.download_cache.scratch / "pixi"),
    }
    for batch in (batch for batch in batches if batch not in edits):
        job.run([*batch.command, "--frozen"], variables)


def _check_pixi(job: InstallJob, which: list[str], releases: Sequence[Release]) -> None:
    """Check the whole lock file, because pixi makes the whole environment match it."""
    done = job.ask(["pixi", "list", "--json", "--frozen", "--no-install", *which])
    if done.returncode:
        raise refused("pixi", done.stderr)
    locked = {(canonical(e["name"]), e["kind"] == "conda"): e for e in json.loads(done.stdout)}
    installed = job.commands.setup.environment.ownership.installed
    absent, others = set(locked), []
    for package, record in installed.items():
        is_conda = package.manager == "conda"
        absent.discard(key := (canonical(package.name), is_conda))
        if (entry := locked.get(key)) is None:
            others += [package.name] if is_conda else []
        elif not _is_version(package, entry["version"]) or (
            is_conda and record.build != entry["build"]
        ):
            others.append(package.name)
    job.require_only_planned("pixi", [*others, *(name for name, _ in absent)])
    for release in releases:
        entry = locked.get(
            (canonical(release.package.name), release.package.manager == "conda"), {}
        )
        file = {"hash": entry.get("sha256"), "url": entry.get("url")}
        if not _is_file(job, release, file):
            raise other_file("pixi", release)


def _is_version(package: Package, version: str | None) -> bool:
    """A package that is built from a folder may be locked without one."""
    return not version or Pin(package, package.name, f"=={version}").allows(package.version)


def _is_file(job: InstallJob, release: Release, file: dict[str, Any]) -> bool:
    """Whether `file` is the release's: by its hash, or by its name if the index gave no hash."""
    kind, _, digest = str(file.get("hash") or "").rpartition(":")
    if digest and kind in ("", "sha256"):
        return digest == job.sha256(release)
    place = file.get("url") or file.get("path") or file.get("file") or file.get("filename") or ""
    return str(place).replace("%2B", "+").endswith(release.filename)
