"""Installs symgraph outside the checkout, from a built wheel and from its git URL, and uses it.

python -m checks.installation
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def main(folder):
    def run(*command):
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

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
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
