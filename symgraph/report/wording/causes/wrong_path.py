from symgraph.faults.causes.wrong_path import WrongPath
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: WrongPath, words: Words) -> Wording:
    if name := cause.in_working_folder:
        line = "It is in the working folder, where the loader does not look."
        return Wording([line], f"write it as ./{name}")
    return Wording(["There is no file at that path."], "correct the path, or restore the file")
