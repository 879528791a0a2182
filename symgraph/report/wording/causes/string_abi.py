from symgraph.faults.causes.string_abi import StringAbi
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: StringAbi, words: Words) -> Wording:
    who, whom, abi = words.who(cause.user), words.who(cause.provider), cause.provider_abi
    managers = [owner.manager for owner in map(words.owner, (cause.user, cause.provider)) if owner]
    mixed = f" (here {' and '.join(managers)})" if len(set(managers)) > 1 else ""
    line = f"{who} has _GLIBCXX_USE_CXX11_ABI={1 - abi} and {whom} has {abi}"
    return Wording(
        [f"{line}, so their C++ names are spelled differently."],
        f"take {who} and {whom} from one source{mixed}, or rebuild {who} with "
        f"-D_GLIBCXX_USE_CXX11_ABI={abi}",
    )
