"""Says in one line why `pip install .` cannot work here, if it cannot. It runs on any Python."""

import platform
import sys

LIBC, VERSION = platform.libc_ver()
ADVICE = ". Install it with conda: sh install/old-host.sh ~/symgraph"

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("symgraph needs Python 3.11 or later, and this is " + sys.version.split()[0] + ADVICE)
if LIBC == "glibc" and [int(part) for part in VERSION.split(".")[:2]] < [2, 28]:
    sys.exit("pip's packages for symgraph need glibc 2.28, and this host has " + VERSION + ADVICE)
