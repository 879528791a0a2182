"""Under `run`, a program gives the same files and streams as without it."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from symgraph.commands.run.trace.program import why_not_to_trace
from tests.toolchain import library, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's loader")

RUN = [sys.executable, "-m", "symgraph", "run", "--no-cache", "--jobs=0"]
ROOT = hasattr(os, "getuid") and os.getuid() == 0

# Each argument is a letter for what to do, and a number. It prints what each call returns.
ACTOR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
void ignore(int number) {}
int load(void) {
  void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
  return library && !dlclose(library);
}
/* Sends a descriptor to itself, loads, and counts all that comes through the socket. */
int pass(int descriptor) {
  int pair[2];
  char text[4096], space[CMSG_SPACE(sizeof(int))] = {0};
  struct iovec piece = {text, 1};
  struct msghdr message = {0, 0, &piece, 1, space, sizeof space};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
  sendmsg(pair[0], &message, 0);
  load();
  piece.iov_len = sizeof text;
  return recvmsg(pair[1], &message, 0) + read(pair[0], text, sizeof text);
}
int main(int count, char **words) {
  umask(0);
  for (char **word = words + 1; *word; word++) {
    int number = atoi(*word + 1), result = 0;
    char name[32];
    struct iovec piece = {*word, strlen(*word)};
    sprintf(name, "file%d", number);
    switch (**word) {
      case 'c': for (int each = number; each < 1100; each++) result += !close(each); break;
      case 'o': result = open(name, O_WRONLY | O_CREAT | O_APPEND, 0666); break;
      case 'O': result = open(name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0666); break;
      case 'd': result = dup2(open(name, O_WRONLY | O_CREAT | O_APPEND, 0666), number); break;
      case 'w': result = writev(number, &piece, 1); break;
      case 'p': result = pass(number); break;
      case 'l': result = load(); break;
      case 'L': while (number--) result += load(); break;
      case 'f': if (fork()) return wait(&result), result != 0; break;
      case 's': result = setsid() > 0; break;
      case 'u': result = setuid(65534); break;
      case 'h': result = prctl(PR_SET_DUMPABLE, 0); break;
      case 't':
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, number}, {0, number}}, 0);
        break;
      case 'e': *word = words[0]; execv(*word, word); return 1;
    }
    printf("%s %d\n", *word, result);
    fflush(stdout);
  }
}
"""

# Runs a command with less than we have: a container's root, or a system that refuses a call.
LIMITED = r"""
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
  int is_old = !strcmp(words[1], "old-kernel");
  struct sock_filter code[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ, is_old ? SYS_seccomp : SYS_process_vm_readv, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (is_old ? EINVAL : EPERM)),
    BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  if (strcmp(words[1], "container")) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
  } else {
    prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE);
    prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN);
  }
  execv(words[2], words + 2);
}
"""


@pytest.fixture(scope="module")
def tools():
    """In a folder that every user may enter."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        program(top / "actor", ACTOR, "-ldl", "-w")
        program(top / "limited", LIMITED)
        library(top / "libplain.so")
        helper = library(top / "sub/libhelper.so")
        program(top / "needy", "int main() {}", needs=[helper])
        (top / "srun").write_text('#!/bin/sh\necho "[$LD_DEBUG]"\nexec "$@"\n')
        (top / "srun").chmod(0o755)
        yield top


def outcome(tools, command, wrapper=()):
    """The status, the streams and the files."""
    folder = Path(tempfile.mkdtemp(dir=tools))
    folder.chmod(0o777)
    variables = {"PATH": f"{tools}:{os.defpath}", "LIBRARY": str(tools / "libplain.so")}
    ended = subprocess.run(
        [*wrapper, *command], cwd=folder, env=variables, capture_output=True, timeout=120
    )
    files = {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
    return ended.returncode, ended.stdout, ended.stderr, files


def report_if_unharmed(tools, *command, limit=None):
    limited = [tools / "limited", limit] if limit else []
    alone = outcome(tools, command, [*limited, shutil.which("env")])
    assert outcome(tools, command, [*limited, *RUN, "-o", tools / "report.json", "--"]) == alone
    return json.loads((tools / "report.json").read_text())


def steps(seed):
    chosen = random.Random(seed)
    letters = chosen.choices("cooOddwwwppllllfseeuh", k=30)
    return " ".join(f"{each}{chosen.choice([3, 3, 4, 5, 6, 32, 1023])}" for each in letters)


@pytest.mark.parametrize("limit", [None, "container"])
def test_programs_that_close_reuse_and_pass_descriptors_fork_and_change_user(tools, limit):
    script = "".join(f"(mkdir -m 777 {n}; cd {n}; {tools}/actor {steps(n)})\n" for n in range(60))
    report = report_if_unharmed(tools, "sh", "-c", script, limit=limit)
    assert (report["untraced"], report["findings"], report["disagreements"]) == (None, [], [])
    assert sum("libplain" in str(each["loaded"]) for each in report["processes"]) > 30


@pytest.mark.skipif(not ROOT, reason="only root can change its user")
def test_a_process_that_cannot_be_read_is_unchecked(tools):
    report = report_if_unharmed(
        tools, tools / "actor", "u", "l", "e", "O3", "w3", limit="container"
    )
    assert "cut short" in str(report["unchecked"])
    assert "may not read its memory" in str(report["unchecked"])


def test_signals_that_interrupt_the_loader_cause_no_finding(tools):
    report = report_if_unharmed(tools, tools / "actor", "t100", "L200")
    assert report["findings"] == []
    assert len(report["processes"][0]["loaded"]) == 201 or "signals" in str(report["unchecked"])


def test_the_command_keeps_a_trace_that_it_asks_for(tools):
    script = "LD_DEBUG=libs actor 2>&1 | grep -c 'find library'"
    assert report_if_unharmed(tools, "sh", "-c", script)["status"] == 0


@pytest.mark.parametrize(
    ("before", "limit", "reason"),
    [(["srun"], None, "scheduler"), ([], "old-kernel", "5.5"), ([], "no-reading", "memory")],
)
def test_an_untraced_command_is_judged_by_its_errors(tools, before, limit, reason):
    report = report_if_unharmed(tools, *before, tools / "needy", limit=limit)
    assert reason in report["untraced"]
    assert [(f["severity"], f["rule"]) for f in report["findings"]] == [
        ("error", "missing-library")
    ]


def test_a_launcher_inside_the_command_is_unchecked(tools):
    report = report_if_unharmed(tools, "sh", "-c", f"srun {tools}/needy")
    assert report["untraced"] is None
    assert "srun" in [each["path"] for each in report["unchecked"]]
    assert "libhelper.so" in report["findings"][0]["message"]


def test_a_run_inside_a_run_leaves_the_tracing_to_the_outer_one(tools, tmp_path):
    inner = [*RUN, "-o", tmp_path / "inner.json", "--", tools / "actor", "l"]
    outer = report_if_unharmed(tools, *inner)
    assert "another program watches" in json.loads(inner[-4].read_text())["untraced"]
    assert any("libplain" in str(each["loaded"]) for each in outer["processes"])


@pytest.mark.skipif(not ROOT, reason="only root can give a file to another user")
def test_a_script_that_names_a_setuid_program_keeps_its_privileges(tools):
    whoami = program(
        tools / "who-am-i", '#include <stdio.h>\nint main() { printf("%d", geteuid()); }'
    )
    os.chown(whoami, 65534, -1)
    whoami.chmod(0o4755)
    (tools / "job.sh").write_text("echo $(who-am-i)\n")
    report = report_if_unharmed(tools, "sh", tools / "job.sh", limit="container")
    assert "would lose its privileges" in report["untraced"]

    wrapper = [tools / "limited", "container", *RUN, "--"]
    errors = outcome(tools, ["sh", "-c", "../who-am-?"], wrapper)[2]
    assert b"ran without its privileges" in errors


@pytest.mark.parametrize(
    ("code", "is_traced"),
    [
        ("subprocess.run(['apptainer', 'exec'])", False),
        ('os.system(f"apptainer exec {image}")', False),
        ("tool = 'apptainer'  # os.system('apptainer')", True),
    ],
)
def test_code_that_starts_a_program_with_a_setuid_helper(tmp_path, monkeypatch, code, is_traced):
    (tmp_path / "apptainer").touch(0o755)
    (tmp_path / "job.py").write_text(code)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    reason = why_not_to_trace(["python", str(tmp_path / "job.py")], keeps_privileges=False)
    assert (reason is None) == is_traced


def test_a_log_file_stays_a_file_and_is_read(tools, tmp_path):
    command = f"{sys.executable} -c 'import os; os.fsync(1); os.fsync(2)' && {tools}/needy"
    with (tmp_path / "log").open("w") as log:
        wrapper = [*RUN, "-o", tmp_path / "report.json", "--"]
        variables = {"PATH": f"{tools}:{os.defpath}"}
        subprocess.run(
            [*wrapper, "srun", "sh", "-c", command], stdout=log, stderr=log, env=variables
        )
    (found,) = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert "libhelper.so" in found["message"]


def test_a_static_program_is_not_cleared(tools):
    static = program(tools / "static", 'int main() { write(2, "ran\\n", 4); }', "-static")
    status, _, errors, _ = outcome(tools, [static], [*RUN, "--"])
    assert (status, errors[:4]) == (0, b"ran\n")
    assert b"static" in errors
    assert b"no problems" not in errors


@pytest.mark.parametrize("flags", [(), ("-static",), ("-static-pie",)])
def test_variables_that_a_program_passes_to_the_outside_start_no_trace(tools, flags):
    """No list can have every launcher."""
    code = "int main(int n, char **a, char **e) { malloc(1); while (*e) puts(*e++); }"
    launcher = program(tools / f"launcher{len(str(flags))}", code, "-w", *flags)
    printed = outcome(tools, ["sh", "-c", launcher], [*RUN, "--"])[1].decode()
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    assert ("SG_DEBUG" in variables, "LD_DEBUG" in printed) == (True, False)
    assert subprocess.check_output(["/bin/ls", "/proc/self/fd"], env=variables) == b"0\n1\n2\n3\n"
