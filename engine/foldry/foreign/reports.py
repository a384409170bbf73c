"""The reports on a file's functions, as one."""

from collections.abc import Sequence

from foldry.foreign.judging import Verdict
from foldry.foreign.program import Program
from foldry_schemas.report import Check, ModelSummary


def summarize(program: Program) -> ModelSummary:
    operators = program.operators()
    return ModelSummary(
        format=program.format,
        nodes=operators.total(),
        weight_bytes=program.weight_bytes,
        operators=dict(operators.most_common()),
    )


def combined(checks: Sequence[Check], verdicts: Sequence[Verdict]) -> Check:
    """The checks of the changed functions, with what their format's own runtime found."""
    if not checks:
        return Check(verdict="verified", summary="No function was changed.")
    whole = all(check.verdict == "verified" for check in checks)
    sentences = [*(check.summary for check in checks), *(each.sentence for each in verdicts)]
    judges = [*(check.judge for check in checks), *(each.judge for each in verdicts)]
    errors = [*(check.max_error or 0.0 for check in checks), *(each.error for each in verdicts)]
    return Check(
        verdict="verified" if whole else "verified-in-regions",
        summary=" ".join(dict.fromkeys(filter(None, sentences))),
        judge=" and ".join(dict.fromkeys(filter(None, judges))),
        user_samples=sum(check.user_samples for check in checks),
        generated_samples=sum(check.generated_samples for check in checks),
        max_error=max(errors),
    )
