"""Whole folders: in this process, in workers, from the cache and on a cluster."""

import shutil

import pytest

import symgraph
from symgraph.binary import worker
from symgraph.commands.audit import audit as query
from symgraph.commands.audit.batch import workers
from tests.archives import Project
from tests.environments import report, run


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    home = tmp_path_factory.mktemp("folders")
    (home / "house/sub").mkdir(parents=True)
    for name, source in {"good": "", "bad": "int lost(); int f() { return lost(); }"}.items():
        project = Project(home, name)
        project.extension(name, source)
        shutil.move(project.wheel(), home / "house/sub")
    (home / "house/cut-1-py3-none-any.whl").write_bytes(b"PK")
    return home / "house"


def test_workers_and_the_cache_give_the_report_of_one_process(house, tmp_path, monkeypatch):
    monkeypatch.setenv("SYMGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    expected = symgraph.audit(house, jobs=0, cache=False)
    assert [bool(each.refused) for each in expected.archives] == [True, False, False]
    assert [(each.rule, each.package.name) for each in expected.errors] == [
        ("undefined-symbol", "bad")
    ]
    assert symgraph.audit(house, jobs=2) == expected
    asked, real = [], query._one_by_one
    monkeypatch.setattr(query, "_one_by_one", lambda p, job: asked.extend(p) or real(p, job))
    resumed = symgraph.audit(house, jobs=0)
    assert (resumed, asked) == (expected, [expected.archives[0].path])
    assert resumed.errors[0]._identity == expected.errors[0]._identity
    result = run("audit", shutil.copytree(house, tmp_path / "copy"), "-j0")
    assert "3 archives: 1 ok, 1 with errors, 1 refused" in result.stdout
    assert (result.exit_code, str(house) in result.stdout) == (2, False)


def test_a_worker_that_dies_costs_one_archive(house, monkeypatch):
    # This function returns at once, so the process ends without an answer.
    monkeypatch.setattr(workers, "Task", lambda *_, **__: worker.Task("builtins", "slice"))
    found = symgraph.audit(house, jobs=1, cache=False)
    assert [each.refused for each in found.archives] == [workers.CRASHED] * 3


def test_an_error_in_a_worker_ends_the_audit_with_its_message(house):
    result = run("audit", house / "sub", "-j1", "--with", house / "cut-1-py3-none-any.whl")
    assert (result.exit_code, "cut-1-py3-none-any.whl" in result.stderr) == (2, True)


def test_a_cluster_gives_the_report_of_one_process(house):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        found = symgraph.audit(house, dask=cluster.scheduler_address, cache=False)
    assert found == symgraph.audit(house, jobs=0, cache=False)


def test_a_folder_without_archives_is_an_error(tmp_path):
    result = run("audit", tmp_path)
    assert (result.exit_code, "holds no .whl" in result.stderr) == (2, True)


@pytest.mark.parametrize("is_first", [True, False])
def test_with_takes_all_the_files_of_a_glob(house, tmp_path, is_first):
    target = Project(tmp_path, "demo").wheel()
    company = ["--with", *sorted(house.glob("sub/*.whl"))]
    found = report("audit", *([target, *company] if is_first else [*company, target]))
    assert [each["path"] for each in found["archives"]] == [str(target)]
