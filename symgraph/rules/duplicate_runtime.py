"""duplicate-runtime: two copies of a runtime, such as OpenMP's, in one process."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence, Reach
from symgraph.model.finding import Severity
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence


def check(evidence: Evidence) -> Iterator[Draft]:
    words = Words(evidence)
    found = sorted(evidence.runtimes, key=lambda each: (each.reach, len(each.run.process.links)))
    for group in grouped(found, lambda each: each.kind):
        lead = group[0]
        action = words.order(lead.run) if lead.run.steps else lead.run.action
        others = {copy: None for each in group for copy in each.copies}
        yield Draft(
            severity=Severity.NOTE if lead.reach is Reach.UNREACHED else Severity.WARNING,
            subject=lead.copies[-1],
            lines=[
                f"{len(lead.copies)} {lead.kind} runtimes share one process",
                f"{sentence(action)} brings in:",
                *(f"  {words.file(copy)}" for copy in lead.copies),
                lead.harm,
            ],
            fix=f"take the packages that use {lead.kind} from one source, so that they "
            "share a runtime",
            identity=[evidence.environment.portable(copy.path) for copy in lead.copies],
            run=lead.run,
            related=[(copy, f"is another {lead.kind} runtime") for copy in others],
        )


RULE = Rule(
    name="duplicate-runtime",
    summary="Two OpenMP runtimes share one process",
    explanation=(
        "Each runtime takes itself for the only one. Two of them compete for the cores, and "
        "Intel's and LLVM's abort with `OMP: Error #15` when they meet."
    ),
    remedy=(
        "Take the packages from one source: conda-forge's all share one runtime. "
        "KMP_DUPLICATE_LIB_OK only hides the message."
    ),
    check=check,
)
