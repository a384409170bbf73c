"""Finds the rewrite that breaks a model, and leaves it out."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from foldry.rewriting.driver import Restrictions
from foldry.sites import Log, Site
from foldry_schemas.errors import FoldryError

Attempt = Callable[[Restrictions], tuple[ir.Model, Log]]
Mismatch = Callable[[ir.Model], str | None]
_FAILURES_PER_RULE = 2
"""A rule that fails this often is left out everywhere: each search runs the model many times."""


def without_wrong_rewrites(
    attempt: Attempt,
    mismatch: Mismatch,
    restrictions: Restrictions,
    wrong: dict[Site, str],
    say: Callable[[str], None],
) -> tuple[ir.Model, Log, Restrictions]:
    """A rewritten model that passes the check. Each omitted rewrite is added to `wrong`."""
    while True:
        model, log = attempt(restrictions)
        say("Checking the result")
        if (complaint := mismatch(model)) is None:
            return model, log, restrictions
        say("Looking for the rewrite that fails the check")
        site, complaint = _first_wrong(attempt, mismatch, restrictions, log, complaint)
        failures = Counter(each.rule for each in [*wrong, site])
        disabled = {rule for rule, count in failures.items() if count >= _FAILURES_PER_RULE}
        wrong[site] = complaint + " The rule is left out everywhere." * (site.rule in disabled)
        restrictions = replace(
            restrictions,
            blocked={*restrictions.blocked, site},
            disabled={*restrictions.disabled, *disabled},
        )


def _first_wrong(
    attempt: Attempt, mismatch: Mismatch, restrictions: Restrictions, log: Log, complaint: str
) -> tuple[Site, str]:
    complaints: dict[int, str | None] = {len(log.applied): complaint}

    def fails_after(count: int) -> bool:
        complaints[count] = mismatch(attempt(replace(restrictions, limit=count))[0])
        return complaints[count] is not None

    count = bisect_left(range(len(log.applied)), True, key=fails_after)
    if count == 0:
        raise FoldryError(
            "cannot-comply",
            f"The model fails its check before any rewrite. {complaints[0]} "
            "If --opset was given, try another; --no-verify leaves the check out.",
        )
    return log.applied[count - 1], str(complaints[count])
