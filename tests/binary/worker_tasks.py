"""Functions that the tests run in workers."""

import os
import signal
import sys
import tempfile
import time


def echo(jobs, reply):
    for job in jobs:
        print("noise", flush=True)
        if job == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if job == "hang":
            time.sleep(60)
        reply(job)


def modules(jobs, reply):
    for name in jobs:
        __import__(name)
        reply(set(sys.modules))


def hold_folder(jobs, reply, parent, is_deaf):
    if is_deaf:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with tempfile.TemporaryDirectory(dir=parent):
        for seconds in jobs:
            reply(seconds)
            time.sleep(seconds)
