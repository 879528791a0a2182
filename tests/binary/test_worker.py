import signal
from contextlib import closing

import pytest

from symgraph.binary import worker
from symgraph.binary.worker import Pool, Task, Worker

TASKS = "tests.binary.worker_tasks"
ECHO = Task(TASKS, "echo")


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_crash_or_a_hang_costs_one_job(fault):
    with closing(Pool(Task(TASKS, "echo", seconds=1), batch_size=3)) as pool:
        assert dict(pool.run(["a", fault, "b"], 1)) == {"a": "a", fault: None, "b": "b"}


def test_a_worker_that_dies_while_idle_is_not_blamed_on_the_next_job():
    with closing(Pool(ECHO)) as pool:
        list(pool.run(["a"], 1))
        pool._workers[0]._process.kill()
        assert dict(pool.run(["b"], 1)) == {"b": "b"}


def test_a_worker_that_cannot_start_is_not_blamed_on_the_jobs():
    with closing(Pool(Task("absent", "f"))) as pool, pytest.raises(OSError, match="not start"):
        list(pool.run(["a"], 1))


def test_a_closed_worker_starts_no_process():
    closed = Worker(ECHO)
    closed.close()
    with pytest.raises(OSError, match="closed"):
        list(closed.run(["a"]))


def test_answers_that_were_not_read_do_not_reach_the_next_job():
    with closing(Worker(ECHO)) as echo:
        answers = echo.run(["a", "b"])
        next(answers)
        answers.close()
        assert list(echo.run(["c"])) == ["c"]


def test_what_python_prints_as_it_starts_does_not_garble_a_worker(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print(end='hi', flush=True); print('more')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with closing(Worker(ECHO)) as noisy:
        assert list(noisy.run(["a"])) == ["a"]


def test_the_demanglers_worker_imports_little():
    with closing(Worker(Task(TASKS, "modules"))) as fresh:
        (imported,) = fresh.run(["symgraph.binary.demangle_worker"])
    assert not imported & {"numpy", "lief", "msgspec", "subprocess"}


@pytest.mark.parametrize(
    ("is_deaf", "busy_seconds", "status"),
    [(False, 60, 0), (True, 0, 0), (True, 60, -signal.SIGKILL)],
)
def test_closing_lets_a_worker_clean_up_and_never_hangs(
    tmp_path, monkeypatch, is_deaf, busy_seconds, status
):
    monkeypatch.setattr(worker, "_SECONDS_TO_END", 0.5 if status else 30)
    with closing(Pool(Task(TASKS, "hold_folder", (tmp_path, is_deaf), cleans_up=True))) as pool:
        list(pool.run([busy_seconds], 1))
        process = pool._workers[0]._process
    assert process.returncode == status
    assert any(tmp_path.iterdir()) == bool(status)
