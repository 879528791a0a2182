from symgraph.faults.causes.not_bundled import NotBundled
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: NotBundled, words: Words) -> Wording:
    return Wording(
        [f"The app must carry its libraries in {words.shown(cause.folder)}."],
        "build the app again. If PyInstaller leaves a library out, name it with `--add-binary`",
    )
