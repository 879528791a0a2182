"""An overlay must look exactly like a folder in which the changes were really made."""

import os
import random
import shutil

import pytest

from symgraph.binary.cache import Cache
from symgraph.binary.store import Store
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.overlay import Changes, Overlay, files_to_add
from symgraph.loader.windows.disk import WindowsDisk
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from tests.environments import Prefix
from tests.toolchain import library


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def view(disk, top, folder=""):
    """All that can be asked of each path under `top`."""
    seen = {}
    for name, entry in disk.entries(f"{top}{folder}").items():
        path = f"{top}{folder}/{name}"
        kinds = (entry.is_dir(), entry.is_file(), entry.is_symlink(), disk.is_link(path))
        ends = (disk.real(path) or "", disk.end_of_links(path))
        size = entry.is_file() and disk.size(path)
        seen[f"{folder}/{name}"] = (
            (kinds, disk.read_text_or_empty(path), size),
            [os.path.relpath(end or "/", top).lstrip("./") for end in ends],
        )
        if entry.is_dir(follow_symlinks=False):
            seen |= view(disk, top, f"{folder}/{name}")
    return seen


def random_tree(top, chance):
    names = {"/".join([*chance.choices("ab", k=chance.randrange(3)), n]) for n in "xyzxyzxyz"}
    for name in sorted(names):
        path = write(top / name, f"{top.name} {name}")
        if chance.random() < 0.3:
            path.unlink()
            path.symlink_to(chance.choice(["x", "y", "a", "a/z"]))
    return sorted(names)


@pytest.mark.parametrize("seed", range(30))
def test_it_matches_the_changes_really_made(tmp_path, seed):
    chance = random.Random(seed)
    old, new, real = (tmp_path / name for name in ("old", "new", "real"))
    names, added = random_tree(old, chance), random_tree(new, chance)
    removed = chance.sample(names, len(names) // 2)
    shutil.copytree(old, real, symlinks=True)
    for name in removed:
        (real / name).unlink()
        if not os.listdir((real / name).parent):
            os.removedirs((real / name).parent)
    for name in added:
        (real / name).parent.mkdir(parents=True, exist_ok=True)
        (real / name).unlink(missing_ok=True)
        shutil.copy(new / name, real / name, follow_symlinks=False)
    changes = Changes(files_to_add(str(new), str(old)), [str(old / name) for name in removed])
    overlay = Overlay(FileSystem(), changes)
    assert view(overlay, old) == view(FileSystem(), real)
    for name in removed:
        assert overlay.is_file(str(old / name)) == (real / name).is_file()


def test_a_removed_folder_can_be_made_again_without_its_old_files(tmp_path):
    stale, fresh = write(tmp_path / "env/pkg/stale"), write(tmp_path / "fresh")
    changes = Changes({f"{stale.parent}/new": str(fresh)}, [str(stale.parent)])
    overlay = Overlay(FileSystem(), changes)
    assert list(overlay.entries(str(stale.parent))) == ["new"]
    assert overlay.real(str(stale)) is None


def test_files_are_added_through_a_link_to_a_folder_and_overlays_stack(tmp_path):
    write(tmp_path / "env/lib/old")
    (tmp_path / "env/lib64").symlink_to("lib")
    disk = FileSystem()
    for name in ("one", "two"):
        added = {f"{tmp_path}/env/lib64/sub/{name}": str(write(tmp_path / name, name))}
        disk = Overlay(disk, Changes(added))
    assert list(disk.entries(f"{tmp_path}/env/lib/sub")) == ["one", "two"]
    assert disk.read_text(f"{tmp_path}/env/lib64/sub/one") == "one"


@pytest.mark.parametrize("installer", ["conda", "pip"])
def test_a_world_over_an_upgrade_has_the_new_library_and_the_new_record(tmp_path, installer):
    env, release = Prefix(tmp_path / "env"), Prefix(tmp_path / "release")
    core = library(env.site / "core/libcore.so", "int stale(void) {}")
    getattr(env, installer)("core", "1.0", core, write(env.site / "core/data.txt"))
    fresh = library(release.site / "core/libcore.so", "int fresh(void) {}")
    getattr(release, installer)("core", "2.0", fresh)
    user = library(env.lib / "libuser.so", "int fresh(void); int f() { fresh(); }", needs=[core])
    options = Options(variables={"LD_LIBRARY_PATH": str(core.parent)}, cache=False, jobs=0)

    with open_world([str(env.root)], options) as world:
        assert world.start.process.fork().open(str(user)).failures
        ownership = world.environment.ownership
        removed = ownership.paths_to_remove(ownership.named("core"))
    changes = Changes(files_to_add(str(release.root), str(env.root)), removed)
    with open_world([str(env.root)], options, changes=changes) as world:
        environment = world.environment
        assert not world.start.process.fork().open(str(user)).failures
        assert [p.version for p in environment.ownership.installed if p.name == "core"] == ["2.0"]
        assert environment.owner(environment.files.open(str(core))).version == "2.0"
        assert list(environment.filesystem.entries(str(core.parent))) == ["libcore.so"]


def test_the_windows_loader_compares_dlls_as_the_overlay_has_them(tmp_path):
    old = str(write(tmp_path / "env/a/x.dll", "MZ one"))
    same, other = (str(tmp_path / "env" / folder / "x.dll") for folder in "bc")
    added = {
        same: str(write(tmp_path / "staged/same.dll", "MZ one")),
        other: str(write(tmp_path / "staged/other.dll", "MZ two")),
    }
    files = Files(Overlay(FileSystem(), Changes(added)), Store(Cache(None), jobs=0))
    disk = WindowsDisk(files)
    assert disk.are_same(files.open(old), files.open(same))
    assert not disk.are_same(files.open(old), files.open(other))
