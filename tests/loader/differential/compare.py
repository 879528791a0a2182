"""Runs one scenario under the real loader and under `symgraph load`, and compares the two."""

import contextlib
import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field, replace
from os.path import isfile, realpath

from click.testing import CliRunner

from symgraph.cli import main
from tests.loader.differential.scenario import THREAD_LOCALS, Generator

BINDING = re.compile(r"binding file (\S*) \[0\] to (\S*) \[0\]: \w+ symbol `([^']*)'")
DEBUG_LINE = re.compile(r"\s*\d+:\t")
HARMLESS = re.compile("cannot be preloaded|no version information|weak version|Relink|^warning: ")
ASSERTION = re.compile(r"(Inconsistency detected by ld.so: [\w.-]+:) \d+:")


@dataclass
class Observation:
    startup_error: str | None = None
    sound: bool = False
    errors: list[str | None] = field(default_factory=list)
    loaded: list[str] = field(default_factory=list)
    bindings: set[tuple[str, str, str]] = field(default_factory=set)


def check(seed, builder, root):
    """Build the set of this seed in `root`. Returns the differences, and what was compared."""
    platform = builder.platform
    musl = platform.name == "musl"
    scenario = Generator(seed, platform.name).scenario()
    builder.build(scenario, root)
    program = str(root / scenario.program.path)
    steps = [step.replace("{root}", str(root)) for step in scenario.steps]
    variables = {name: v.replace("{root}", str(root)) for name, v in scenario.variables.items()}
    with contextlib.chdir(root):
        real = ask_loader(platform, program, steps, variables)
        if real.startup_error is None and not real.sound:
            # The last step killed or spoiled the process. Those before it show what was there.
            steps = steps[: len(real.errors)]
            real = replace(ask_loader(platform, program, steps[:-1], variables), errors=real.errors)
        model = ask_symgraph(program, steps, variables)
    for seen in (real, model):
        # The C library's own bindings are checked on real environments. TLS has no address to read.
        seen.bindings = {
            (source, symbol, target)
            for source, symbol, target in seen.bindings
            if source.startswith(str(root)) and re.fullmatch(r"(fn|var|tls)\d", symbol)
            if not (musl and symbol in THREAD_LOCALS)
        }
    counts = Counter(steps=len(real.errors), failed_steps=sum(map(bool, real.errors)))
    counts.update(failed_starts=bool(real.startup_error), bindings=len(real.bindings))
    return list(differences(real, model)), counts


def differences(real, model):
    if real.startup_error:
        if set(model.errors) != {real.startup_error}:
            yield f"start-up: real {real.startup_error!r}, model {model.errors[0]!r}"
        return
    for number, (theirs, ours) in enumerate(zip(real.errors, model.errors, strict=True)):
        if theirs != ours:
            yield f"step {number}: real {theirs!r}, model {ours!r}"
    if real.loaded != model.loaded:
        yield f"load order: real {real.loaded}, model {model.loaded}"
    yield from (f"only real: {binding}" for binding in sorted(real.bindings - model.bindings))
    yield from (f"only model: {binding}" for binding in sorted(model.bindings - real.bindings))


def ask_loader(platform, program, steps, variables):
    variables = {**variables, "LD_DEBUG": "bindings"}
    command = [program, *steps]
    if platform.emulator:
        settings = [word for item in variables.items() for word in ("-E", "=".join(item))]
        command, variables = [platform.emulator, *settings, *command], {}
    output = subprocess.run(command, env=variables, text=True, capture_output=True, timeout=120)
    seen, pending, said, started = Observation(), set(), [], False
    for line in output.stderr.splitlines():
        word, _, text = line.partition(" ")
        if found := BINDING.findall(line):  # A child's line may run into its parent's.
            pending |= {
                (realpath(source), name, realpath(target)) for source, target, name in found
            }
        elif word in ("@started", "@opened", "@failed"):
            started = True
            seen.bindings |= set() if word == "@failed" else pending
            seen.errors += [text or None] * (word != "@started")
            pending, said = set(), []
        elif word == "@loaded":
            # By first appearance: glibc moves a filter's target in its list, long after loading it.
            if isfile(text) and realpath(text) not in seen.loaded:
                if platform.leaks_failed_loads and seen.errors and seen.errors[-1]:
                    return seen
                seen.loaded.append(realpath(text))
        elif word == "@finished":
            seen.sound = True
        elif not DEBUG_LINE.match(line) and not HARMLESS.search(line):
            said.append(ASSERTION.sub(r"\1", line))
    seen.bindings |= pending
    last_words = said[0] if said else f"exit status {output.returncode}"
    if not started:
        seen.startup_error = last_words
    elif not seen.sound:
        seen.errors.append(last_words)
    return seen


def ask_symgraph(program, steps, variables, options=()):
    settings = [word for item in variables.items() for word in ("-e", "=".join(item))]
    arguments = ["load", "--exe", program, "--clean-env", *settings, "--bindings", *options]
    arguments += ["-j", "0", "--no-cache", "--format", "json", *steps]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code in (0, 1), result.stderr
    report = json.loads(result.stdout)
    return Observation(
        errors=[step["error"] for step in report["steps"]],
        loaded=report["loaded"],
        bindings={(each["from"], each["symbol"], each["to"]) for each in report["bindings"]},
    )
