from symgraph.faults.causes.broken_pin import BrokenPin
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: BrokenPin, words: Words) -> Wording:
    installed = f"the build {cause.build}" if cause.build else cause.provider.version
    line = f"{cause.pin.requirer} requires {cause.pin}, and {installed} is installed."
    return Wording([f"{line} That is perhaps why." if cause.is_guess else line])
