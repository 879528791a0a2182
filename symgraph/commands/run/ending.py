"""How a failed command ended, in words."""

from symgraph.commands.explain.clean_log import cleaned
from symgraph.commands.explain.last_resort import HowItEnded
from symgraph.commands.explain.traceback import LoggedProcess, logged_process
from symgraph.commands.run.crash import crash_of
from symgraph.commands.run.trace.recording import Recording


def logged_by(recording: Recording) -> LoggedProcess:
    return logged_process(cleaned(recording.errors.decode(errors="replace")))


def ending_of(recording: Recording, logged: LoggedProcess) -> HowItEnded:
    if recording.time_limit:
        return HowItEnded(
            "hangs", f"It did not end in {recording.time_limit:g} s, and was stopped."
        )
    printed = logged.log.partition("Fatal Python error")[0].strip().splitlines()
    lines = [line for line in printed if not line.startswith(">>> ")]
    said = f" It last printed: {lines[-1]}" if lines else ""
    if crash := crash_of(recording):
        return HowItEnded("crashes", f"It was killed by {crash}.{said}")
    if logged.raised:
        return HowItEnded("fails", str(logged.raised))
    return HowItEnded("fails", f"It ended with status {recording.status}.{said}")
