"""However the program is stopped, it prints no traceback and leaves no temporary folder."""

import os
import signal
import subprocess
import sys

import pytest

from tests.archives import Project

# The real program, which sends itself a signal at each audit event that the test chooses.
PROGRAM = """
import os, runpy, sys

class Finaliser:
    def __del__(self):
        os.kill(os.getpid(), {number})

def hook(event, arguments):
    if {condition}:
        {action}

sys.addaudithook(hook)
runpy.run_module("symgraph", run_name="__main__")
"""
UNPACKING = "event == 'open' and str(arguments[0]).endswith('data.txt')"
REMOVING = "event == 'os.remove' and arguments[0] == 'data.txt'"


def stopped(tmp_path, number, condition, action="os.kill(os.getpid(), {})", **options):
    project = Project(tmp_path, "demo")
    project.file("data.txt")
    (temp := tmp_path / "temp").mkdir()
    script = PROGRAM.format(number=int(number), condition=condition, action=action.format(number))
    options.setdefault("preexec_fn", lambda: signal.signal(number, signal.SIG_DFL))
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", project.wheel("py3-none-any")],
        env=os.environ | {"TMPDIR": str(temp)},
        capture_output=True,
        text=True,
        **options,
    )
    assert (done.stderr, list(temp.iterdir())) == ("", [])
    return done.returncode


@pytest.mark.parametrize(
    ("number", "condition", "status"),
    [
        (signal.SIGTERM, UNPACKING, -signal.SIGTERM),
        (signal.SIGHUP, f"{UNPACKING} or {REMOVING}", -signal.SIGHUP),
        (signal.SIGINT, REMOVING, 130),
    ],
)
def test_a_signal_leaves_no_temporary_folder(tmp_path, number, condition, status):
    assert stopped(tmp_path, number, condition) == status


def test_a_hangup_is_still_ignored_under_nohup(tmp_path):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    assert stopped(tmp_path, signal.SIGHUP, UNPACKING, preexec_fn=nohup) == 0


@pytest.mark.parametrize("module", ["symgraph.model.errors", "click", "numpy"])
def test_ctrl_c_at_start_up_is_quiet(tmp_path, module):
    condition = f"event == 'import' and arguments[0] == {module!r}"
    assert stopped(tmp_path, signal.SIGINT, condition) == 130


def test_ctrl_c_in_a_finaliser_is_not_lost(tmp_path):
    action = "Finaliser(); __import__('time').sleep(1)"
    assert stopped(tmp_path, signal.SIGINT, UNPACKING, action) == 130
