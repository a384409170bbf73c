"""Values that suit an input's role."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.checking.inputs.layout import Input, Shapes
from foldry.runtime import Feeds
from foldry.weights import Array

MASK_PATTERNS = ("right-padded", "left-padded", "holes", "first masked", "empty", "full")
_WORDS = np.array(["", "a", "the", "Model", "two words", "naïve", "1", "-2.5"], object)
_CONTROL_ELEMENTS = 8
_OVERRIDE_BYTES = 1 << 26


class Caution(IntEnum):
    """How far to retreat from varied values, when the model refuses them."""

    NONE = 0
    POSITIVE = 1
    BINARY = 2
    ONES = 3
    ZEROS = 4


@dataclass(frozen=True)
class Style:
    seed: int
    pattern: str | None = None
    """The mask of the first row; further rows take the next patterns. None masks nothing."""
    scale: float = 1.0
    overrides: bool = False
    """Whether inputs that have a default are fed too."""


def make_feeds(
    inputs: Sequence[Input], shapes: Shapes, style: Style, caution: Caution
) -> dict[str, Any]:
    feeds: dict[str, Any] = {}
    for position, each in enumerate(inputs):
        maker = _Maker(np.random.default_rng([style.seed, position]), style, caution)
        kind = each.value.type
        kind = kind.elem_type if isinstance(kind, ir.OptionalType) else kind
        if isinstance(kind, ir.SequenceType):
            feeds[each.name] = [maker.tensor(each, inputs, shapes) for _ in range(3)]
        elif not isinstance(kind, ir.TensorType) and each.role.vocabulary:  # A map.
            feeds[each.name] = {key: maker.rng.normal() for key in each.role.vocabulary}
        else:
            feeds[each.name] = maker.tensor(each, inputs, shapes)
    return feeds


def overrides(defaults: Sequence[ir.Value], seed: int) -> Feeds:
    """Values near the defaults. Old exporters list every weight, so the smallest go first."""
    tensors = {str(v.name): v.const_value for v in defaults if v.const_value is not None}
    tensors = {name: t for name, t in tensors.items() if t.dtype != ir.DataType.STRING}
    feeds, room = {}, _OVERRIDE_BYTES
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1].nbytes):
        if (room := room - tensor.nbytes) >= 0:
            feeds[name] = tensor.numpy()
    return nearby(feeds, seed, integers=seed % 2 == 1)


def nearby(feeds: Feeds, seed: int, *, integers: bool = False) -> Feeds:
    """Other values of the same signs and sizes."""
    rng, varied = np.random.default_rng(seed), dict(feeds)
    for name, array in feeds.items():
        if not isinstance(array, np.ndarray):
            continue
        if "float" in array.dtype.name:
            noise = rng.uniform(0.75, 1.25, array.shape)
            moved = array.astype(float) * noise if array.any() else noise - 0.75
            with np.errstate(over="ignore"):
                varied[name] = np.asarray(moved).astype(array.dtype)
        elif integers and array.dtype.kind in "iub":
            varied[name] = np.asarray(~array if array.dtype == bool else array + 1, array.dtype)
    return varied


def is_mask(each: Input) -> bool:
    masks = each.role.masks or each.dtype == ir.DataType.BOOL
    return masks and len(each.dimensions) > 1 and not each.role.table_sizes


@dataclass
class _Maker:
    rng: np.random.Generator
    style: Style
    caution: Caution

    def tensor(self, each: Input, inputs: Sequence[Input], shapes: Shapes) -> Array:
        shape, role = shapes[each.name], each.role
        values: Any
        if role.vocabulary or each.dtype == ir.DataType.STRING:
            words = role.vocabulary or (_WORDS[-2:] if self.caution else _WORDS)
            wanted = [w for w in words if isinstance(w, str) == (each.dtype == ir.DataType.STRING)]
            return np.array(self.rng.choice(np.array(wanted or words), shape), each.dtype.numpy())
        if role.measures and _is_one_per_row(shape):
            values = self._lengths(shape, _sequence_length(each, inputs, shapes))
        elif is_mask(each):
            values = self._mask(shape)
        elif each.dtype == ir.DataType.BOOL:
            alternating = np.arange(prod(shape)).reshape(shape) + self.style.seed + self.caution
            values = alternating % 2 if prod(shape) < 3 else self.rng.integers(0, 2, shape)
        elif each.dtype.is_floating_point() and not role.table_sizes:
            values = self._floats(shape, _is_control(each, shapes))
        elif self.caution >= Caution.ONES:
            values = np.full(shape, self.caution == Caution.ONES)
        else:
            values = self._integers(each, shape)
        return np.asarray(values).astype(each.dtype.numpy())

    def _floats(self, shape: tuple[int, ...], is_control: bool) -> Array:
        if is_control:
            settings = self.rng.uniform(0.6, 1.2, shape)
            flips = settings.size == 1 and self.style.seed % 3 == 2 and not self.caution
            return -settings if flips else settings
        if self.caution:
            return self.rng.uniform(0.05, 0.95, shape)
        return self.rng.standard_normal(shape) * self.style.scale

    def _integers(self, each: Input, shape: tuple[int, ...]) -> Array:
        role = each.role
        if role.target_shape and len(role.target_shape) == prod(shape):
            return np.reshape(role.target_shape, shape)
        if self.caution == Caution.BINARY:
            return self.rng.integers(0, 2, shape)
        if role.table_sizes:
            return self._ids(shape, min(size or 3 for size in role.table_sizes), role.markers)
        if role.counts or self.caution:
            return self.rng.integers(1, 6, shape)
        if each.dtype in (ir.DataType.UINT8, ir.DataType.INT8):
            values = self.rng.integers(int(each.dtype.min), int(each.dtype.max) + 1, shape)
        else:
            reach = int(9 * max(1, self.style.scale))
            values = self.rng.integers(-reach if each.dtype.is_signed() else 0, reach + 1, shape)
        if role.markers:
            marked = self.rng.choice(role.markers, shape)
            values = np.where(self.rng.random(shape) < 0.4, marked, values)
        return np.where(values == 0, 1, values) if role.divides else values

    def _ids(self, shape: tuple[int, ...], table_size: int, markers: list[int]) -> Array:
        ids = np.array(self.rng.integers(0, table_size, shape))
        if ids.size > 4:
            ids.flat[self.rng.choice(ids.size, 2, replace=False)] = 0, table_size - 1
        padding = [marker for marker in markers if 0 <= marker < table_size]
        if padding and shape:  # The model finds its own mask in the ids.
            return np.where(self._mask(shape), ids, padding[self.style.seed % len(padding)])
        if len(shape) < 2 and self.style.scale > 1 and not self.caution:
            return ids - table_size
        return ids

    def _lengths(self, shape: tuple[int, ...], longest: int) -> Array:
        lengths = np.full(shape, longest)
        if self.style.pattern and self.caution < Caution.BINARY:
            lengths[...] = self.rng.integers(1, max(2, longest), shape)
            # Some models size their masks by the greatest length.
            if lengths.size > 1 or (self.caution and lengths.size):
                lengths.flat[self.rng.integers(lengths.size)] = longest
        return lengths

    def _mask(self, shape: tuple[int, ...]) -> Array:
        rows, length = np.ones((prod(shape[:-1]), shape[-1]), bool), shape[-1]
        if self.style.pattern is None or self.caution >= Caution.BINARY or not length:
            return rows.reshape(shape)
        first = MASK_PATTERNS.index(self.style.pattern)
        for number, row in enumerate(rows, first):
            real = int(self.rng.integers(1, max(2, length)))
            match MASK_PATTERNS[number % len(MASK_PATTERNS)]:
                case "right-padded":
                    row[real:] = False
                case "left-padded":
                    row[:-real] = False
                case "holes":
                    row[1:] = self.rng.random(length - 1) < 0.6
                case "first masked":
                    row[0] = length == 1
                case "empty":
                    row[:] = False
        return rows.reshape(shape)


def _is_one_per_row(shape: tuple[int, ...]) -> bool:
    return prod(shape[1:]) == 1


def _is_control(each: Input, shapes: Shapes) -> bool:
    """A few numbers that are read one by one, beside the real data, are settings."""
    shape = shapes[each.name]
    static = all(isinstance(dimension, int) for dimension in each.dimensions)
    few = static and len(shape) <= 1 and prod(shape) <= _CONTROL_ELEMENTS and len(shapes) > 1
    return few and (prod(shape) == 1 or each.role.picked_apart or each.role.counts)


def _sequence_length(lengths: Input, inputs: Sequence[Input], shapes: Shapes) -> int:
    """The size of the axis that the lengths most likely measure."""
    axes = [
        (isinstance(dimension, int), -prod(shapes[each.name]), shapes[each.name][axis])
        for each in inputs
        if each is not lengths and len(each.dimensions) > 1
        for axis, dimension in enumerate(each.dimensions)
        if axis != _batch_axis(each, lengths)
    ]
    return min(axes, key=lambda axis: axis[:2])[-1] if axes else 4


def _batch_axis(each: Input, lengths: Input) -> int:
    rows = lengths.dimensions[0] if lengths.dimensions else None
    return each.dimensions.index(rows) if rows in each.dimensions[:2] else 0
