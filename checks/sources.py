"""Check that cutting out the bodies of functions drops nothing that the parser finds.

python -m checks.sources FOLDER...
"""

import sys
from contextlib import suppress
from pathlib import Path

from checks.harness import argument_parser
from tests.python.cutting import differences


def main(folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*.py")]
    failed = 0
    for path in paths:
        with suppress(OSError):  # Python would refuse it too
            if lines := differences(path.read_bytes()):
                failed += 1
                print(f"{path}: differs at line {lines[0]}", flush=True)
    print(f"{failed} of {len(paths):,} sources differ")
    return int(failed > 0 or not paths)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("folders", nargs="+", metavar="FOLDER")
    sys.exit(main(parser.parse_args().folders))
