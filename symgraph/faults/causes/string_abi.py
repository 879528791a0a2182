"""The two files were built with different values of _GLIBCXX_USE_CXX11_ABI."""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, Mismatch, explains
from symgraph.faults.base.near_misses import Difference, uses_new_string_abi
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual


class StringAbi(Cause, frozen=True):
    kind = "string-abi"
    fix_even_as_warning = True

    user: NativeFile
    provider: NativeFile
    provider_abi: int

    def describe(self, words: Words) -> Wording:
        who, whom, abi = words.who(self.user), words.who(self.provider), self.provider_abi
        managers = [
            owner.manager for owner in map(words.owner, (self.user, self.provider)) if owner
        ]
        mixed = f" (here {' and '.join(managers)})" if len(set(managers)) > 1 else ""
        line = f"{who} has _GLIBCXX_USE_CXX11_ABI={1 - abi} and {whom} has {abi}"
        return Wording(
            [f"{line}, so their C++ names are spelled differently."],
            f"take {who} and {whom} from one source{mixed}, or rebuild {who} with "
            f"-D_GLIBCXX_USE_CXX11_ABI={abi}",
        )


@explains(Mismatch, rank=50)
def _string_abi(mismatch: Mismatch) -> Cause | None:
    misses, user = mismatch.near_misses, mismatch.user
    if {miss.difference for miss in misses} != {Difference.STRING_ABI}:
        return None
    abi, action = int(uses_new_string_abi(misses[0].name)), manual("one-source", user.path)
    return StringAbi(
        user,
        mismatch.provider,
        abi,
        package=mismatch.context.owner(user),
        actions=(action,),
    )
