"""The job on index expressions: each line is read, simplified and checked by itself."""

import os
from collections import Counter
from pathlib import Path

from foldry.algebra.simplify import simplify
from foldry.algebra.tree import Op, Term, op, operator_count, subterms
from foldry.formats.errors import blaming
from foldry.formats.plain import read_text
from foldry.indices import RULE
from foldry.indices.building import MAX_BITS
from foldry.indices.check import POINTS, Points
from foldry.indices.dialects import has_no_negative_operand, written
from foldry.indices.lines import Line, complaint, read_line
from foldry.job import UNCHECKED, Job, OnProgress, Samples
from foldry.result import FileResult, Result
from foldry.sites import Log, Site, count_applied, count_refused
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.report import Check, ModelSummary, Savings

MAX_BYTES = 64 << 20
_LINES_BETWEEN_NEWS = 2000


class IndexJob(Job):
    def __init__(self, options: Options, scratch: Path, progress: OnProgress | None) -> None:
        super().__init__(options, scratch, progress)
        self._require_sensible("jsonl")
        self._log = Log()
        self._totals: Counter[str] = Counter()

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        if inputs:
            message = 'Leave out --inputs: index expressions are checked within their "vars".'
            raise FoldryError("invalid-options", message)
        self._say("read", "Reading the expressions")
        path, wanted = Path(given), self._wants(RULE)
        with blaming(repr(path.name)):
            texts = read_text(path, MAX_BYTES).split("\n")
            # All are read first, so that a mistake in the last line is refused at once.
            lines = [read_line(n, text) for n, text in enumerate(texts, 1) if text.strip()]
            for done, line in enumerate(lines):
                if not done % _LINES_BETWEEN_NEWS:
                    self._say("rewrite", f"Simplifying line {line.number:,} of {len(texts):,}")
                if wanted and (expression := self._shorter(line)):
                    texts[line.number - 1] = line.with_expression(expression)
        before = sum(line.readings[0].operators for line in lines)
        saved = self._totals["saved"]
        report = self._report(
            before=ModelSummary(format="jsonl", nodes=len(lines), index_operations=before),
            after=ModelSummary(format="jsonl", nodes=len(lines), index_operations=before - saved),
            saved=Savings(index_operations=saved),
            rewrites=count_applied(self._log),
            rolled_back=count_refused(self._log.faults),
            near_misses=count_refused(self._log.near_misses),
            check=UNCHECKED if self._options.no_verify else self._check(),
            timing=None,
            notes=[],
        )
        return FileResult("\n".join(texts).encode(), report)

    def _shorter(self, line: Line) -> str | None:
        """The line's expression with fewer operators, if there is one that passes the check."""
        site, original = Site(RULE, f"line {line.number}"), line.readings[0]
        points = Points(line.bounds)
        try:
            if not _has_one_meaning(line, points):
                reason = 'Floor and truncating division may differ here. State the "dialect".'
                self._log.near_misses[site] = reason
                return None
            term = simplify(original.term, line.bounds)
            if operator_count(term) >= original.operators:
                return None
            if any(isinstance(n, int) and n.bit_length() > MAX_BITS for n in subterms(term)):
                self._log.near_misses[site] = f"The shorter form needs more than {MAX_BITS} bits."
                return None
            text = written(term, original, line.bounds, line.dialect)
            fault = None if self._options.no_verify else _fault(original.term, term, points)
        except RecursionError:
            self._log.near_misses[site] = "The expression is too deep to simplify. Split it."
            return None
        if fault:
            self._log.faults[site] = fault
        elif text is None:
            self._log.near_misses[site] = "The shorter form needs floor division, which C lacks."
        else:
            self._log.applied.append(site)
            self._totals.update(
                saved=original.operators - operator_count(term),
                points=points.count,
                exhausted=points.exhaustive,
            )
            return text
        return None

    def _check(self) -> Check:
        changed, exhausted = len(self._log.applied), self._totals["exhausted"]
        return Check(
            verdict="verified",
            summary=f"Changed lines that equal their originals at every point: {exhausted:,}; "
            f"at {POINTS} corner and random points: {changed - exhausted:,}.",
            judge="Python's unbounded integers",
            generated_samples=self._totals["points"],
            max_error=0.0,
        )


def _fault(original: Term, result: Term, points: Points) -> str | None:
    if not points.has_values(original):
        return "The original divides by zero wherever it was tried, so nothing could be checked."
    where = points.disagreement(original, result)
    return where and f"The shorter form differs from the original at {where}."


def _has_one_meaning(line: Line, points: Points) -> bool:
    """Whether the line provably means the same in both dialects. It is refused if it does not."""
    first, last = line.readings[0].term, line.readings[-1].term
    if first == last:
        return True
    if where := points.disagreement(first, last) or points.disagreement(last, first):
        raise complaint(
            line.number,
            f": it uses C's spelling, and has another value in C than by default at {where}. "
            'Add "dialect": "c" to truncate, or write // and "dialect": "python" to floor',
        )
    if points.exhaustive or all(_rounds_alike(part, line) for part in subterms(last)):
        return True
    return simplify(op("eq", first, last), line.bounds) == 1


def _rounds_alike(term: Term, line: Line) -> bool:
    if isinstance(term, Op) and term.operator in ("truncdiv", "truncmod"):
        return has_no_negative_operand(term, line.bounds)
    return True
