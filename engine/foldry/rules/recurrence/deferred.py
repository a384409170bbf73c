"""Arrays that are described now and computed later, so that matching reads no weights."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant
from foldry.weights import Array


class Deferred(NamedTuple):
    """A matrix, as the call that computes it. Equal descriptions mean equal contents."""

    function: Callable[..., Array]
    arguments: tuple[Hashable, ...]

    def array(self) -> Array:
        return self.function(*(a.array() if isinstance(a, Deferred) else a for a in self.arguments))

    def apply(self, function: Callable[..., Array], *others: Hashable) -> "Deferred":
        return Deferred(function, (self, *others))

    def columns(self, span: range) -> "Deferred":
        return self.apply(_columns, span)

    def rows(self, span: range) -> "Deferred":
        return self.apply(np.take, span, 0)


def stored(value: ir.Value) -> Deferred:
    """A constant, with all axes but the last merged."""
    return Deferred(_as_matrix, (value,))


def ones(width: int) -> Deferred:
    return Deferred(np.ones, ((1, width),))


def _as_matrix(value: ir.Value) -> Array:
    array = constant(value)
    return array.reshape(-1, array.shape[-1])


def _columns(matrix: Array, span: range) -> Array:
    return matrix[:, span.start : span.stop]
