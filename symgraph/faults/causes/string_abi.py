"""The two files were built with different values of _GLIBCXX_USE_CXX11_ABI."""

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, Mismatch, explains
from symgraph.faults.near_misses import Difference, uses_new_string_abi
from symgraph.model.action import manual


class StringAbi(Cause, frozen=True):
    user: NativeFile
    provider: NativeFile
    provider_abi: int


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
        kind="string-abi",
        package=mismatch.context.owner(user),
        actions=(action,),
    )
