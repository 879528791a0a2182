"""Installs symgraph outside the checkout, from a built wheel and from its git URL, and uses it.

python -m checks.installation
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from checks.harness import CHECKOUT, argument_parser, output_of


def main(folder):
    run = partial(output_of, cwd=folder)
    run(sys.executable, "-m", "venv", "venv")
    pip, symgraph = folder / "venv/bin/pip", folder / "venv/bin/symgraph"
    run(pip, "wheel", "-q", "--no-deps", CHECKOUT)
    for source in (next(folder.glob("*.whl")), f"git+{CHECKOUT.as_uri()}"):
        run(pip, "install", "-q", source)
        # Its own environment is a real one, with LIEF and numpy in it.
        report = json.loads(run(symgraph, "scan", "venv", "--no-cache", "--format=json"))
        if not any("lief" in library["path"] for library in report["libraries"]):
            sys.exit(f"{source}: the scan did not find LIEF")
        run(symgraph, "graph", "venv", "--no-cache", "-o", "graph.html")
        print(f"{source}: {report['summary']}")
        run(pip, "uninstall", "-qy", "symgraph-native")


if __name__ == "__main__":
    argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
