"""Whether a rewritten function computes what the original does, by evaluating both in NumPy."""

import time
from collections.abc import Sequence

import onnx_ir as ir

from foldry.checking.compare import Difference, compare, proves_nothing
from foldry.checking.tolerance import default_tolerance, tolerance_for
from foldry.loops import samples
from foldry.loops.arithmetic import Array, numpy_type
from foldry.loops.evaluation import evaluate
from foldry.loops.ir import Function, Load, Op
from foldry.loops.traversal import walk
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.report import Check

JUDGE = "Foldry's NumPy evaluator"
_GENERATED = 3
_ENOUGH_SECONDS = 3.0
"""A function that takes this long to evaluate gets no further generated samples."""


class UncheckableError(Exception):
    """The original does not run on any generated sample."""


class Checker:
    """Holds the samples on which `reference` runs, and what it makes of them."""

    def __init__(
        self, reference: Function, feeds: Sequence[samples.Feeds], options: Options
    ) -> None:
        self._reference, self._options = reference, options
        self.samples: list[tuple[list[Array], list[Array]]] = []
        self.user_samples, self.max_error = 0, 0.0
        try:
            for feed in feeds:
                self._add_given(feed)
                self.user_samples += 1
            self._add_generated()
        except FoldryError as error:
            if error.code != "limit-exceeded":
                raise
            if not self.samples:
                raise UncheckableError(error.message) from None

    def mismatch(self, function: Function) -> str | None:
        """How the function differs from the reference, if it does."""
        differences = []
        for arguments, expected in self.samples:
            try:
                got = evaluate(function, arguments)
            except FoldryError as error:
                return error.message
            differences.append(difference(self._reference, got, expected, self._options))
        worst = Difference.worst(differences)
        if worst.complaint is None:
            self.max_error = worst.error
        return worst.complaint

    def _add_given(self, feed: samples.Feeds) -> None:
        sizes, draw = samples.CHECKED_SIZES[0], samples.DRAWS[0]
        arguments = samples.arguments(self._reference, feed, {}, sizes, draw)
        try:
            self.samples.append((arguments, evaluate(self._reference, arguments)))
        except FoldryError as error:
            if error.code == "limit-exceeded":
                raise
            message = f"{self._reference.name!r} does not run on a sample. {error}"
            raise FoldryError("invalid-inputs", message) from None

    def _add_generated(self) -> None:
        started, reason = time.monotonic(), "Its results are all NaN."
        for arguments in samples.generated(self._reference, self._options.shape):
            try:
                results = evaluate(self._reference, arguments)
            except FoldryError as error:
                if error.code == "limit-exceeded":
                    raise
                reason = error.message
                continue
            changed = [r for r, a in zip(results, arguments, strict=True) if (r != a).any()]
            if proves_nothing(changed):
                continue
            self.samples.append((arguments, results))
            enough = len(self.samples) - self.user_samples == _GENERATED
            if enough or time.monotonic() - started > _ENOUGH_SECONDS:
                break
        if not self.samples:
            raise UncheckableError(reason)


def difference(
    function: Function, got: Sequence[Array], expected: Sequence[Array], options: Options
) -> Difference:
    """Between two sets of values of the function's parameters. A complaint is a sentence."""
    types = {node.dtype for node in walk(function) if isinstance(node, Op | Load)}
    coarsest = max(
        (default_tolerance(ir.DataType.from_numpy(numpy_type(t))) for t in types), default=0.0
    )
    parts = []
    for parameter, ours, theirs in zip(function.parameters, got, expected, strict=True):
        part = compare(ours, theirs, tolerance_for([theirs], coarsest, options.rtol, options.atol))
        complaint = part.complaint and f"{parameter.name!r} {part.complaint}."
        parts.append(Difference(complaint, part.error, part.excess))
    return Difference.worst(parts)


def summary_of(checkers: Sequence[Checker], sentence: str, judge: str = JUDGE) -> Check:
    given = sum(checker.user_samples for checker in checkers)
    return Check(
        verdict="verified",
        summary=sentence,
        judge=judge,
        user_samples=given,
        generated_samples=sum(len(checker.samples) for checker in checkers) - given,
        max_error=max((checker.max_error for checker in checkers), default=0.0),
    )
