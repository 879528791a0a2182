"""Cheap searches of a source's text, which say where the model should look most closely."""

import re

_LOADER_WORDS = (
    *("CDLL", "PyDLL", "WinDLL", "OleDLL", "cdll", "pydll", "windll", "oledll", "dlopen"),
    *("load_library", "LoadLibrary", "add_dll_directory", "find_library", "setdlopenflags"),
)
_IMPORTER_WORDS = (
    *("__import__", "import_module", "exec_module", "load_module", "module_from_spec"),
    *("load_dynamic", "meta_path", "addsitedir"),
)
LOADING_WORDS = frozenset((*_LOADER_WORDS, *_IMPORTER_WORDS, "exec"))
"""A function that has one of these names may load something."""

# Grouped by a common substring, so that a text is searched four times and not fourteen.
_LOADER_WORDS_BY_PART = {
    part.encode(): [word.encode() for word in _LOADER_WORDS if part in word]
    for part in ("DLL", "dll", "dlopen", "ibrary")
}
_INNER_IMPORT = re.compile(rb"\n[ \t]+(?:import|from|global) [\w.]+(?: import |[,\n]| as )")


def mentions_loader(text: bytes) -> bool:
    groups = (words for part, words in _LOADER_WORDS_BY_PART.items() if part in text)
    return any(word in text for words in groups for word in words)


def seems_to_load(function: bytes) -> bool:
    """Whether the text of a function has an import, or a word that goes with loading."""
    if _INNER_IMPORT.search(function) or mentions_loader(function):
        return True
    return any(word.encode() in function for word in _IMPORTER_WORDS)
