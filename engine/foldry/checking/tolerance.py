"""How close two floating-point results must be."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.checking.graphs import operands
from foldry.graph.operators import bodies
from foldry.weights import Array

_BY_TYPE = {
    ir.DataType.DOUBLE: 1e-9,
    ir.DataType.FLOAT: 1e-4,
    ir.DataType.FLOAT16: 1e-2,
    ir.DataType.BFLOAT16: 5e-2,
}
SPREAD_OF_ROUNDING = 10
"""Where the original itself misses the tolerance: how much further off rounding may put another."""
_EIGHT_BITS_OR_FEWER = 0.25
_MASK_MAGNITUDE, _MASK_GAP = 1e3, 100
_SURVEYED_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class Tolerance:
    """Two elements agree within `rtol` times the expected one, plus `atol` times the magnitude."""

    rtol: float
    atol: float
    magnitude: float
    """The least magnitude to assume: one sample's only logit may be near zero by chance."""


def is_float(array: Array) -> bool:
    # NumPy knows bfloat16 and float8 only as extension types, of no common kind.
    return "float" in array.dtype.name


def float_arrays(result: Any) -> Iterator[Array]:
    """The floating-point tensors in a tensor, sequence, map or optional."""
    if isinstance(result, dict):
        result = np.array(list(result.values()), np.float32) if _holds_floats(result) else None
    if isinstance(result, list):
        for item in result:
            yield from float_arrays(item)
    elif isinstance(result, np.ndarray) and is_float(result):
        yield result


def _holds_floats(mapping: dict[Any, Any]) -> bool:
    return all(isinstance(value, float) for value in mapping.values())


def typical_magnitude(array: Array) -> float:
    """The 90th percentile of the magnitudes, leaving out zeros and the huge values of masks."""
    values = array[array != 0]
    values = np.abs(values[:: 1 + values.size // _SURVEYED_ELEMENTS | 1].astype(np.float64))
    values = np.sort(values[np.isfinite(values)])
    if values.size and _MASK_MAGNITUDE <= values[0] == values[-1]:
        return 0.0
    gaps = np.flatnonzero((values[1:] >= _MASK_MAGNITUDE) & (values[1:] / _MASK_GAP > values[:-1]))
    values = values[: gaps[0] + 1] if gaps.size else values
    return float(np.quantile(values, 0.9)) if values.size else 0.0


def tolerance_for(
    results: Sequence[Any], coarsest: float, rtol: float | None, atol: float | None
) -> Tolerance:
    """The tolerance of one output, from its values on all samples and the user's choices."""
    arrays = list(float_arrays(list(results)))
    default = max([coarsest, *(default_tolerance(ir.DataType.from_numpy(a.dtype)) for a in arrays)])
    return Tolerance(
        rtol=default if rtol is None else rtol,
        atol=default if atol is None else atol,
        magnitude=usual_magnitude(map(typical_magnitude, arrays)),
    )


def usual_magnitude(by_sample: Iterable[float]) -> float:
    return median_low([*filter(None, by_sample)] or [0.0])


def coarsest_on_the_way(graph: ir.Graph) -> dict[str | None, float]:
    """For each output, the tolerance of the coarsest type that its data has passed through.

    Constants do not count: a weight stored as float16 reads the same in both models.
    """
    reached = {value: default_tolerance(value.dtype) for value in graph.inputs}
    _propagate(graph, reached)
    return {value.name: reached.get(value, 0.0) for value in graph.outputs}


def _propagate(graph: ir.Graph, reached: dict[ir.Value, float]) -> None:
    for node in graph:
        found = [reached[value] for value in operands(node) if value in reached]
        if not found:
            continue
        if node.op_type in ("Shape", "Size"):
            found = [0.0]
        for body in bodies(node):
            reached.update(dict.fromkeys(body.inputs, max(found)))
            _propagate(body, reached)
            found += (reached.get(value, 0.0) for value in body.outputs)
        if node.op_type == "Cast" and not node.domain:
            found.append(default_tolerance(ir.DataType(node.attributes["to"].as_int())))
        for value in node.outputs:
            reached[value] = max(default_tolerance(value.dtype), *found)


def default_tolerance(dtype: ir.DataType | None) -> float:
    if dtype is None or not dtype.is_floating_point():
        return 0.0
    return _BY_TYPE.get(dtype, _EIGHT_BITS_OR_FEWER)
