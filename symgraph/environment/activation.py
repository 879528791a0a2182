"""The variables that `conda activate` sets. Its scripts are read, and never run."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from symgraph.environment.expansion import expand
from symgraph.environment.filesystem import FileSystem
from symgraph.model.finding import Unchecked

AFFECTS_LOADING = re.compile(
    r"(?:DY)?LD_(?!RUN_PATH)\w+|GLIBC_TUNABLES|PYTHON(?:PATH|HOME|USERBASE|NOUSERSITE)|R_LIBS\w*"
)
_STATEMENT = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|(?<=\S)#|[^;\n#"'\\])+|#.*""")
_ASSIGNMENT = re.compile(r"""(export\s+)?("?)(\w+)=(.*)""", re.S)
_CHANGED = re.compile(r"(?<![\w${])(\w+)\+?=|\bunset\s+(?:-v\s+)?([\w \t]+)")
_BLOCK_START = re.compile(
    r"(?:(?:then|do|else)\s+)?(?:if|case|for|while|until)\s|(?:.*[\s)])?\{(?:\s|$)"
)
_BLOCK_END = re.compile(r"(?:fi|esac|done|\})(?:\s|$)")
# Scripts for tab completion set no variable that matters.
_SOURCES_SCRIPT = re.compile(
    r"(?:^|\b(?:then|do|else)\s+|&&\s*|\|\|\s*)(?:source|\.)\s(?!.*completion)"
)
_MATTERS_ON_WINDOWS = re.compile(
    r"""(?:\bset\s+"?|\$env:)(?:PATH|PYTHON(?:PATH|HOME|USERBASE|NOUSERSITE))\s*\+?=|\bcall\s""",
    re.I,
)
_RETURN = re.compile(r"\breturn\b")
_UNSET_BY_CONDA = "***unset***"


@dataclass
class Activation:
    variables: dict[str, str]
    """All the variables of the process, after activation."""
    set_by: dict[str, str] = field(default_factory=dict)
    """For each variable that activation changes, the file that sets it."""
    unchecked: list[Unchecked] = field(default_factory=list)


class _StateFile(msgspec.Struct):
    env_vars: dict[str, str] = {}


def activate(prefix: str, filesystem: FileSystem, variables: Mapping[str, str]) -> Activation:
    """Activate `prefix`. If it is active already, keep `variables` and only fill in `set_by`."""
    result = Activation(dict(variables))
    if not filesystem.is_dir(os.path.join(prefix, "conda-meta")):
        return result
    for path, settings in _json_variables(prefix, filesystem, result.unchecked):
        result.variables |= settings
        result.set_by |= dict.fromkeys(settings, path)
    values: dict[str, str | None] = {**result.variables, "CONDA_PREFIX": prefix}
    for path in _files(prefix, "activate.d", ".sh", filesystem):
        _ActivationScript(path, values, result).read(filesystem.read_text_or_empty(path))
    result.unchecked += _windows_scripts(prefix, filesystem)
    if filesystem.real(variables.get("CONDA_PREFIX") or os.devnull) == prefix:
        return Activation(dict(variables), result.set_by)
    return result


def _windows_scripts(prefix: str, filesystem: FileSystem) -> Iterator[Unchecked]:
    for suffix in (
        (".bat", ".ps1") if filesystem.is_file(os.path.join(prefix, "python.exe")) else ()
    ):
        for path in _files(prefix, "activate.d", suffix, filesystem):
            if _MATTERS_ON_WINDOWS.search(filesystem.read_text_or_empty(path)):
                yield Unchecked(path, "may change a search path on activation, and is not followed")


def _files(prefix: str, folder: str, suffix: str, filesystem: FileSystem) -> list[str]:
    folder = os.path.join(prefix, "etc", "conda", folder)
    names = sorted(filesystem.entries(folder))
    return [os.path.join(folder, name) for name in names if name.endswith(suffix)]


def _json_variables(
    prefix: str, filesystem: FileSystem, unchecked: list[Unchecked]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The variables that packages set, then the ones set with `conda env config vars`."""
    state = os.path.join(prefix, "conda-meta", "state")
    for path in (*_files(prefix, "env_vars.d", ".json", filesystem), state):
        text = filesystem.read_text_or_empty(path).strip() or "{}"
        try:
            if path == state:
                found = msgspec.json.decode(text, type=_StateFile).env_vars
            else:
                found = msgspec.json.decode(text, type=dict[str, str])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            unchecked.append(Unchecked(path, f"its variables cannot be read: {error}"))
        else:
            yield path, {n: v for n, v in found.items() if v != _UNSET_BY_CONDA and "\0" not in v}


@dataclass
class _ActivationScript:
    path: str
    values: dict[str, str | None]
    """The shell's variables, exported or not. None stands for an unknown value."""
    result: Activation

    def read(self, text: str) -> None:
        for statement, is_certain in statements(text):
            if not (is_certain and (self._assign(statement) or self._declare(statement))):
                self._mark_unknown(statement)

    def _assign(self, statement: str) -> bool:
        match = _ASSIGNMENT.fullmatch(statement)
        if match is None or (value := expand(match[2] + match[4], self.values)) is None:
            return False
        self.values[match[3]] = value
        if match[1] or match[3] in self.result.variables:
            self._export(match[3])
        return True

    def _declare(self, statement: str) -> bool:
        verb, *names = statement.split()
        if verb not in ("export", "unset") or not all(map(str.isidentifier, names)):
            return False
        for name in names:
            if verb == "unset":
                self.values.pop(name, None)
                self.result.variables.pop(name, None)
            self._export(name)
        return True

    def _export(self, name: str) -> None:
        if (value := self.values.get(name)) is not None:
            self.result.variables[name], self.result.set_by[name] = value, self.path

    def _mark_unknown(self, statement: str) -> None:
        reasons = ["runs another script on activation"] if _SOURCES_SCRIPT.search(statement) else []
        for name in " ".join(map("".join, _CHANGED.findall(statement))).split():
            self.values[name] = None
            if AFFECTS_LOADING.fullmatch(name):
                self.result.set_by.setdefault(name, self.path)
                reasons.append(f"may change {name} on activation, as only a shell can tell")
        self.result.unchecked += [Unchecked(self.path, reason) for reason in reasons]


def statements(text: str) -> Iterator[tuple[str, bool]]:
    """Each shell statement, and whether it always runs: outside any test, loop or function."""
    depth, may_have_returned = 0, False
    for found in _STATEMENT.finditer(re.sub(r"\\\r?\n|\0", "", text)):
        statement = found[0].strip()
        if not statement or statement.startswith("#"):
            continue
        opens = _BLOCK_START.match(statement) is not None
        yield statement, not (depth or opens or may_have_returned)
        depth = max(0, depth + opens - bool(_BLOCK_END.match(statement)))
        may_have_returned = may_have_returned or bool(_RETURN.search(statement))
