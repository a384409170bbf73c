"""How close results are to the original's, and how close they will be on inputs not yet seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import operands
from foldry.precision.bounds import bound_by_rows, bound_by_samples, spread_of
from foldry.rewriting.match import made_by
from foldry.weights import Array
from foldry_schemas.options import Options

Outputs = Sequence[Any]

_SHORTEST_EMBEDDING = 8
_KEEPS_SCORES = (
    *("Add", "Cast", "Div", "Flatten", "Gather", "Identity", "Mul", "Reshape", "Sigmoid"),
    *("Slice", "Squeeze", "Unsqueeze", "Where"),
)
_LOOK_BACK = 4


class Deviation(NamedTuple):
    """Of one sample's outputs."""

    error: float
    by_row: list[Array]
    """The errors of each output's rows."""
    cosine: float | None
    tolerances: Array
    """For each row of logits, by what factor its deviation could grow before the top changed."""


@dataclass(frozen=True)
class Evidence:
    error: float
    expected_error: float
    spread: float
    agreement: float | None
    cosine: float | None
    is_met: bool
    """On these samples."""
    will_hold: bool
    """With room for other inputs like them."""


class Budget:
    def __init__(self, original: ir.Model, options: Options) -> None:
        assert options.max_error is not None
        self._error, self._options = options.max_error, options
        self._are_logits = [_are_logits(value) for value in original.graph.outputs]

    def deviation(self, expected: Outputs, got: Outputs) -> Deviation:
        pairs = self._pairs(expected, got)
        if pairs is None:
            return Deviation(math.inf, [], None, np.empty(0))
        errors = [np.abs(b - a).max(axis=1) / _scale(a) for a, b, _ in pairs]
        cosines = [_cosine(a, b) for a, b, kind in pairs if kind == "embeddings"]
        tolerances = [_tolerances(a, b) for a, b, kind in pairs if kind == "logits"]
        return Deviation(
            float(max(map(np.max, errors), default=0)),
            errors,
            min(cosines, default=None),
            np.concatenate([np.empty(0), *tolerances]),
        )

    def is_exceeded_by(self, deviation: Deviation) -> bool:
        """Whether no further sample can make up for this one."""
        return deviation.error > self._error

    def evidence(
        self, deviations: Sequence[Deviation], unseen: int, least_spread: float = 0
    ) -> Evidence:
        """The first `unseen` samples took no part in calibration."""
        errors = [each.error for each in deviations]
        outputs = zip_longest(*(each.by_row for each in deviations), fillvalue=np.empty(0))
        by_rows = map(bound_by_rows, outputs)
        expected = max(*errors, bound_by_samples(errors, unseen, least_spread), *by_rows)
        rows = np.concatenate([each.tolerances for each in deviations])
        gaps = [1 - each.cosine for each in deviations if each.cosine is not None]

        def is_within(error: float, room: float, gap: float) -> bool:
            agrees = not len(rows) or np.mean(rows >= room) >= self._options.min_agreement
            is_aligned = not gaps or gap <= 1 - self._options.min_cosine
            return bool(error <= self._error and agrees and is_aligned)

        # The fewer rows of logits, the more room each must have.
        room, gap = 1 + min(0.5, 4 / math.sqrt(len(rows) or 1)), max(gaps, default=0)
        return Evidence(
            error=max(errors),
            expected_error=expected,
            spread=spread_of(errors),
            agreement=float(np.mean(rows >= 1)) if len(rows) else None,
            cosine=1 - gap if gaps else None,
            is_met=is_within(max(errors), 1, gap),
            will_hold=is_within(expected, room, max(gap, bound_by_samples(gaps or [0], unseen))),
        )

    def harm(self, expected: Outputs, got: Outputs) -> float:
        """A smooth share of the budget, which adds up over independent causes."""
        if (pairs := self._pairs(expected, got)) is None:
            return math.inf
        total, options = 0.0, self._options
        for a, b, kind in pairs:
            squares = np.square((b - a) / _scale(a))
            # The fourth power sees the large differences, without the noise of the largest alone.
            peak = 2 * math.log(1 + a.size) * math.sqrt(np.square(squares).mean() / 3)
            total += 4 * peak / self._error**2
            if kind == "embeddings":
                total += (1 - _cosine(a, b)) / max(1 - options.min_cosine, 1e-9)
            elif kind == "logits":
                lead = np.ptp(np.partition(a, -2)[:, -2:], axis=1).mean()
                flips = math.sqrt((b - a).var(axis=1).mean()) / max(lead, 1e-30)
                total += (flips / max(1 - options.min_agreement, 1e-3)) ** 2
        return float(total)

    def _pairs(self, expected: Outputs, got: Outputs) -> list[tuple[Array, Array, str]] | None:
        """Each output as rows, without its infinities. None if no number can say how far off."""
        pairs = []
        for a, b, are_logits in zip(expected, got, self._are_logits, strict=True):
            if not (isinstance(a, np.ndarray) and a.dtype.kind in "fV"):
                if not _same(a, b):
                    return None
                continue
            if a.shape != b.shape:
                return None
            a, b = (np.asarray(each, np.result_type(a, np.float32)) for each in (a, b))
            finite = np.isfinite(a)
            if not (_same(a[~finite], b[~finite]) and np.isfinite(b[finite]).all()):
                return None
            if a.size:
                width = a.shape[-1] if a.ndim else 1
                kind = "embeddings" * (width >= _SHORTEST_EMBEDDING)
                kind = "logits" * (width > 1) if are_logits else kind
                fill = a[finite].min(initial=0) if are_logits else 0
                rows = [np.where(finite, each, fill).reshape(-1, width) for each in (a, b)]
                pairs.append((rows[0], rows[1], kind))
        return pairs


def _are_logits(value: ir.Value, steps: int = _LOOK_BACK) -> bool:
    """Scores come from a softmax or straight from a linear layer; embeddings are normalized."""
    if made_by(value, "Softmax", "LogSoftmax", "MatMul", "Gemm"):
        return True
    if (pool := made_by(value, "GlobalAveragePool")) and made_by(pool.inputs[0], "Conv"):
        return True
    node = made_by(value, *_KEEPS_SCORES)
    sources = [each for each in operands(node) if each.const_value is None] if node else []
    if node and node.op_type in ("Add", "Mul", "Div") and sum(map(_varies, sources)) > 1:
        return False
    return steps > 0 and any(_are_logits(each, steps - 1) for each in sources)


def _varies(value: ir.Value) -> bool:
    return not made_by(value, "Constant")


def _same(a: Any, b: Any) -> bool:
    try:
        np.testing.assert_equal(a, b)
    except AssertionError:
        return False
    return True


def _scale(rows: Array) -> float:
    return float(np.abs(rows).max()) or float(np.finfo(np.float32).tiny)


def _cosine(a: Array, b: Array) -> float:
    """Rows that are zero in the original, as padding often is, have no direction."""
    dots, own, other = (np.einsum("ij,ij->i", *p, dtype=float) for p in ((a, b), (a, a), (b, b)))
    cosines = dots[own > 0] / np.maximum(np.sqrt(own * other)[own > 0], 1e-300)
    return min(1.0, float(cosines.mean())) if len(cosines) else 1.0


def _tolerances(a: Array, b: Array) -> Array:
    top = a.argmax(axis=1)[:, None]
    lead, change = np.take_along_axis(a, top, 1) - a, b - a
    gain = change - np.take_along_axis(change, top, 1)
    tolerances: Array = np.divide(lead, gain, np.full_like(a, np.inf), where=gain > 0).min(axis=1)
    return tolerances
