"""The loader has no room for a library's thread-local variables."""

from collections.abc import Iterator

from symgraph.faults.cause import Cause, either
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.loader.failures import StaticTlsExhausted
from symgraph.model.action import set_variable
from symgraph.model.groups import grouped


class StaticTlsFull(Fault, frozen=True):
    failure: StaticTlsExhausted


def find(context: Context) -> Iterator[Fault]:
    variables = context.loader.machine.variables
    for group in grouped(context.failed(StaticTlsExhausted), lambda each: each.failure.image.file):
        image = group[0].failure.image
        room = 1 << (image.binary.elf.tls_size + 1024).bit_length()
        # Of two values for one tunable, glibc takes the later.
        tunables = (variables.get("GLIBC_TUNABLES"), f"glibc.rtld.optional_static_tls={room}")
        actions = either(
            context.put_first(image.file.path, "LD_PRELOAD"),
            set_variable("GLIBC_TUNABLES", ":".join(filter(None, tunables))),
        )
        cause = Cause(kind="static-tls", package=context.owner(image.file), actions=actions)
        yield StaticTlsFull(
            group[0].failure,
            subject=image.file,
            reach=group[0].effective_reach,
            cause=cause,
            failed=tuple(group),
        )
