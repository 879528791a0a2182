"""Runs the parts of a check that the command line names, or all of them."""

from pathlib import Path


def run_parts(parts, arguments, usage):
    """Each part takes a folder, and yields (passed, claim). Returns the exit status."""
    if not arguments or not set(arguments[1:]) <= parts.keys():
        raise SystemExit(usage)
    folder, failed = Path(arguments[0]).resolve(), False
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments[1:] or parts:
        for passed, claim in parts[name](folder):
            print("ok   " if passed else "FAIL ", claim, flush=True)
            failed |= not passed
    return int(failed)
