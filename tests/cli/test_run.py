"""`symgraph run` as a wrapper: the command must not notice it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's loader")

RUN = [sys.executable, "-m", "symgraph", "run", "--no-cache", "--jobs=0"]


@pytest.fixture
def start(tmp_path):
    """Starts `run` on a shell script."""

    def start(script, *options, **settings):
        variables = {"PATH": os.defpath}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*RUN, *options, "--", "sh", "-c", script]
        return subprocess.Popen(command, cwd=tmp_path, env=variables, **streams | settings)

    return start


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_streams_variables_descriptors_and_status_pass_through(start, tmp_path):
    reading, writing = os.pipe()
    script = f"""
        cat; printf '\\377' >&2; echo inherited > /dev/fd/{writing}
        env | cut -d= -f1 | sort > names
        yes | head -n 0
        bash -c 'exec 3>three 4>four; echo mine >&3; exit'
        exit 7"""
    process = start(script, "-o", "report.json", pass_fds=[writing])
    assert process.communicate(b"in\0put") == (b"in\0put", b"\xff")
    assert process.returncode == 7
    assert os.read(reading, 100) == b"inherited\n"
    names = set((tmp_path / "names").read_text().split()) - {"PWD", "SHLVL", "_"}
    assert names == {"PATH", "PYTHONFAULTHANDLER", "SG_DEBUG", "SG_DEBUG_OUTPUT"}
    assert [(tmp_path / name).read_text() for name in ("three", "four")] == ["mine\n", ""]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["status"], report["findings"], report["disagreements"]) == (7, [], [])
    assert {"cat", "yes"} < {os.path.basename(each["program"]) for each in report["processes"]}


def test_joined_streams_keep_their_order_and_the_report_comes_last(start):
    script = "for i in $(seq 200); do echo out $i; echo err $i >&2; done"
    process = start(script, stderr=subprocess.STDOUT)
    lines = process.communicate()[0].decode().splitlines()
    assert lines[:400] == [f"{kind} {i}" for i in range(1, 201) for kind in ("out", "err")]
    assert "no problems" in lines[-1]
    assert process.returncode == 0


def test_a_terminal_stays_a_terminal(start):
    ours, theirs = pty.openpty()
    script = "test -t 0 && test -t 1 && test -t 2 && echo yes >&2"
    process = start(script, "-o", os.devnull, stdin=theirs, stdout=theirs, stderr=theirs)
    assert process.wait() == 0
    assert os.read(ours, 100) == b"yes\r\n"


@pytest.mark.parametrize(
    ("send", "name"), [(os.kill, "TERM"), (os.kill, "INT"), (os.killpg, "INT")]
)
def test_the_command_gets_a_signal_once(start, send, name):
    script = f"""trap 'echo got; end=1' {name}; echo ready
        while [ -z "$end" ]; do sleep 0.05; done; sleep 0.2; exit 9"""
    process = start(script, start_new_session=True)
    assert process.stdout.readline() == b"ready\n"
    send(process.pid, signal.Signals[f"SIG{name}"])
    output, errors = process.communicate()
    assert (output, process.returncode) == (b"got\n", 9)
    assert b"status 9" in errors


LATER = "read _ < go; /bin/echo later > out; /bin/echo errors >&2; echo $? > end"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_killed_run_ends_the_command_and_does_its_daemon_no_harm(start, tmp_path, send):
    os.mkfifo(tmp_path / "go")
    script = f"setsid sh -c 'echo ready; {LATER}' & exec sleep 600"
    process = start(script, start_new_session=True)
    assert process.stdout.readline() == b"ready\n"
    send(process.pid, signal.SIGKILL)
    process.wait()
    (tmp_path / "go").write_text("\n")
    # The pipes end only when the command does, and all that symgraph left to serve it.
    assert process.communicate(timeout=60) == (b"", b"errors\n")
    assert [(tmp_path / name).read_text() for name in ("out", "end")] == ["later\n", "0\n"]


def test_a_process_that_is_left_behind_gets_no_trace_and_holds_up_no_pipe(start, tmp_path):
    os.mkfifo(tmp_path / "go")
    process = start(f"({LATER}) > log 2>&1 &", "-v")
    assert b"left processes running" in process.communicate(timeout=60)[1]
    (tmp_path / "go").write_text("\n")
    wait_until((tmp_path / "end").exists)
    assert [(tmp_path / name).read_text() for name in ("out", "log")] == ["later\n", "errors\n"]


def test_the_command_learns_that_the_reader_of_its_errors_is_gone(start):
    process = start("exec yes >&2")
    process.stderr.close()
    assert process.wait(timeout=60) == 128 + signal.SIGPIPE


def test_a_slow_reader_of_errors_holds_up_no_load(start):
    process = start("yes >&2 & sleep 0.3; /bin/echo loaded; kill $!")
    assert process.stdout.readline() == b"loaded\n"
    process.communicate(timeout=60)


def test_what_cannot_be_run_is_said():
    missing = subprocess.run([*RUN, "no-such-program"], capture_output=True, text=True)
    assert missing.returncode == 127
    assert missing.stderr == "Error: no-such-program: No such file or directory\n"
