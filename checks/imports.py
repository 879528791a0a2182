"""Compare the model of every top-level import with what the environment's Python really loads.

    python -m checks.imports [--only MODULE]... [--gather] PREFIX...

Each extension module, ctypes library and cffi library that Python code loads must be predicted,
with RTLD_GLOBAL if it has that, or else a package on the way to it must be unchecked. What native
code imports or opens is left out, and so are the standard library's own extension modules. No
import that works may get an error, and at most 15 packages may be unchecked.

The truth is kept in PREFIX.imports.json. Delete that file when the environment changes.
"""

import ast
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from checks.field.truth import plain_variables, remembered
from checks.harness import argument_parser
from symgraph.environment.filesystem import is_under
from symgraph.loader.process import Mode
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from symgraph.simulate.steps import Step

MAX_UNCHECKED = 15
START_UP = ""


def variables(prefix, home):
    # Without a folder for its cache, numba writes into the environment.
    return plain_variables(prefix, home) | {"NUMBA_CACHE_DIR": home}


def really_import(prefix, home):
    """The error and the loads of start-up and of each top-level import."""
    python, probe = f"{prefix}/bin/python3", Path(__file__).with_name("import_probe.py")
    options = {"env": variables(prefix, home), "cwd": home, "stdin": subprocess.DEVNULL}
    ask = [python, "-Sc", "import opcode; print(opcode.opmap['IMPORT_NAME'])"]
    opcode = subprocess.check_output(ask, text=True, **options)
    with tempfile.NamedTemporaryFile("r") as results:
        command = [python, "-S", probe, results.name, opcode]
        run = subprocess.run(command, capture_output=True, **options)
        if run.returncode:
            sys.exit(f"{python} failed:\n{run.stderr.decode(errors='replace')}")
        return dict(map(ast.literal_eval, results))


class Comparison:
    """What is found over the imports of one environment."""

    def __init__(self, world):
        python = world.runtime.python
        self.sites = [os.path.realpath(folder) for folder in python.site_folders]
        self.standard = [os.path.realpath(folder) for folder in python.library_folders]
        self.imports = self.unchecked_imports = self.loads = self.predicted = self.excused = 0
        self.misses = defaultdict(list)
        """The imports that have each miss, by the text that describes it."""
        self.unchecked = defaultdict(set)
        """The reasons, by package."""
        self.false_errors = []

    def package_of(self, path):
        """The top-level name under which a file lies, if it is in a site folder."""
        path = os.path.realpath(path)
        site = next((site for site in self.sites if is_under(path, site)), None)
        return site and Path(path).relative_to(site).parts[0].partition(".")[0]

    def short(self, path):
        return os.path.realpath(path).rpartition("/site-packages/")[2] if "/" in path else path

    def counts(self, load):
        name = load["name"]
        if load["native"] or not (load["works"] or os.path.isfile(name)):
            return False
        return os.path.dirname(os.path.realpath(name)) not in self.standard

    def add(self, module, truth, run):
        own = module.partition(".")[0] or "start-up"
        results = [stage.result for stage in run.history()]
        for entry in run.result.unchecked:
            package = self.package_of(entry.path) or own
            self.unchecked[package].add(f"{self.short(entry.path)}: {entry.reason}")
        unchecked = {self.package_of(e.path) or own for result in results for e in result.unchecked}
        self.imports += module != START_UP
        self.unchecked_imports += bool(run.result.unchecked)
        if run.result.any_error and not truth["error"]:
            self.false_errors.append(f"import {module} works, but gets: {run.result.any_error}")

        loads = [load for result in results for load in result.loads]
        made_global = {n for load in loads if Mode.GLOBAL in load.mode for n in _names_of(load)}
        present = {n for load in loads for n in _names_of(load)}
        present |= {n for image in run.process.links for n in _names(image.path)}
        for load in filter(self.counts, truth["loads"]):
            self.loads += 1
            name = os.path.realpath(load["name"]) if "/" in load["name"] else load["name"]
            on_the_way = {own, *map(self.package_of, [name, *(f for f, _ in load["stack"])])}
            if name in (made_global if load["global"] else present):
                self.predicted += 1
            elif on_the_way & unchecked:
                self.excused += 1
            else:
                what = "RTLD_GLOBAL for" if name in present else load["kind"]
                self.misses[f"{what} {self.short(name)}"].append((module, load["stack"]))

    def show(self, prefix):
        """Print all that was found, and say whether it passes."""
        for text, cases in self.misses.items():
            modules = ", ".join(dict.fromkeys(module or "start-up" for module, _ in cases))
            print(f"missed: {text}, in {modules}")
            for file, line in min((stack for _, stack in cases), key=len):
                print(f"    {self.short(file)}:{line}")
        for package, reasons in sorted(self.unchecked.items()):
            print(f"unchecked: {package}", *sorted(reasons), sep="\n    ")
        for text in self.false_errors:
            print(f"false error: {text}")
        print(
            f"{prefix}: {self.imports} imports, {self.loads:,} loads by Python code:"
            f" {self.predicted:,} predicted, {self.excused:,} in unchecked packages,"
            f" {self.loads - self.predicted - self.excused:,} missed (of {len(self.misses)} files)."
            f" {len(self.unchecked)} unchecked packages, met in {self.unchecked_imports} imports."
            f" {len(self.false_errors)} false errors.",
            flush=True,
        )
        return not self.misses and not self.false_errors and len(self.unchecked) <= MAX_UNCHECKED


def _names(path):
    """Those by which Python code may have asked for this file."""
    return {os.path.realpath(path), os.path.basename(path)}


def _names_of(load):
    root = load.outcome.root
    return _names(load.name) | (_names(root.path) if root else set())


def compare(prefix, truths, home, only):
    with open_world(
        [], Options(prefix=prefix, variables=variables(prefix, home)), imports=True
    ) as world:
        comparison = Comparison(world)
        comparison.add(START_UP, truths[START_UP], world.start)
        for module in only or filter(None, truths):
            comparison.add(module, truths[module], world.start.then(Step(module, is_module=True)))
    return comparison.show(prefix)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("prefixes", nargs="+", type=os.path.abspath, metavar="PREFIX")
    parser.add_argument("--only", action="append", default=[], metavar="MODULE")
    parser.add_argument("--gather", action="store_true", help="find the truth and stop")
    arguments = parser.parse_args()
    passed = True
    for prefix in arguments.prefixes:
        with tempfile.TemporaryDirectory() as home:
            truths = remembered(
                Path(f"{prefix}.imports.json"), partial(really_import, prefix, home)
            )
            if unknown := set(arguments.only) - set(truths):
                parser.error(f"{prefix} has no top-level module {', '.join(sorted(unknown))}")
            if not arguments.gather:
                passed &= compare(prefix, truths, home, arguments.only)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
