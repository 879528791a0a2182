import os
import sys

from symgraph.commands.fix.applying.imports import RealImporter


def test_an_import_that_ends_the_process_with_status_0_does_not_work(tmp_path):
    (tmp_path / "leaves.py").write_text("import os\nos._exit(0)\n")
    (tmp_path / "works.py").write_text("import os\nos.chdir(os.pardir)\n")
    variables = {**os.environ, "PYTHONPATH": str(tmp_path)}
    with open(tmp_path / "lock", "w") as lock:
        importer = RealImporter(sys.executable, variables, lock.fileno())
        errors = importer.errors([("leaves",), ("works",)])
    assert errors == {("leaves",): "it ended the process, with status 0", ("works",): None}
