"""static-tls: the loader has no room for a library's thread-local variables."""

import shlex
from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.loader.failures import StaticTlsExhausted
from symgraph.rules.grouping import cases, grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence


def check(evidence: Evidence) -> Iterator[Draft]:
    words = Words(evidence)
    for group in grouped(cases(evidence, StaticTlsExhausted), lambda case: case.failure.image.file):
        fault, failure = group[0].fault, group[0].failure
        file, size = failure.image.file, failure.image.binary.elf.tls_size
        users = [image.file for image in failure.users]
        yield Draft(
            severity=group[0].severity,
            subject=file,
            lines=[
                f"{words.who(file)} does not fit in the static TLS block",
                f"{words.file(file)} needs {size:,} bytes of static thread-local space, and "
                f"{failure.available:,} are left for libraries that load after start-up.",
                f"{words.files(users)} took some before it." if users else None,
                f"{sentence(words.order(fault.run))} fails."
                if fault.run.steps[1:]
                else words.effect(fault),
            ],
            fix=f"load it at start-up with `LD_PRELOAD={shlex.quote(file.path)}`, or set "
            f"`GLIBC_TUNABLES=glibc.rtld.optional_static_tls={1 << (size + 1024).bit_length()}`",
            fault=fault,
            related=[(user, "took static space") for user in users],
        )


RULE = Rule(
    name="static-tls",
    summary="The loader has no room for a library's thread-local variables",
    explanation=(
        "A library built with the initial-exec TLS model needs space that is set aside when the "
        "process starts. glibc keeps under 2 KB of it for all the libraries loaded later."
    ),
    remedy=(
        "Preload the library, raise glibc.rtld.optional_static_tls, or rebuild it with "
        "-ftls-model=global-dynamic."
    ),
    check=check,
)
