"""The dynamic dimensions of a model's inputs, and how they may depend on each other."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import onnx_ir as ir

from foldry.checking.inputs.roles import Role

Dimension = int | str
Shapes = dict[str, tuple[int, ...]]
Relations = dict[str, tuple[Dimension, ...]]
"""The dimensions that are not free, each as a sum of free ones and numbers."""

_TERM = re.compile(r"([+-]?)(?:(\d{1,2})\*)?(\w+)")


@dataclass(frozen=True)
class Input:
    name: str
    value: ir.Value
    role: Role
    dimensions: tuple[Dimension, ...]

    @property
    def dtype(self) -> ir.DataType:
        return self.value.dtype or ir.DataType.FLOAT


def describe(value: ir.Value, role: Role, rank: int) -> Input:
    """An input with a name for each dynamic dimension; `rank` serves if none is declared."""
    declared = list(value.shape) if value.shape is not None else [ir.SymbolicDim(None)] * rank
    dimensions: list[Dimension] = []
    for axis, size in enumerate(declared):
        name = None if isinstance(size, int) else size.value
        if isinstance(size, int) and size >= 0:
            dimensions.append(size)
        else:
            demanded = role.sizes.get(axis) or role.sizes.get(axis - len(declared))
            dimensions.append(
                demanded or (name if name and name != "?" else f"{value.name}[{axis}]")
            )
    return Input(str(value.name), value, role, tuple(dimensions))


class Layout:
    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = inputs
        self._places: dict[str, list[tuple[Input, int]]] = {}
        for each in inputs:
            for axis, dimension in enumerate(each.dimensions):
                if isinstance(dimension, str):
                    self._places.setdefault(dimension, []).append((each, axis))

    def free(self, relations: Relations) -> list[str]:
        return [dimension for dimension in self._places if dimension not in relations]

    def is_batch(self, dimension: str) -> bool:
        return all(axis == 0 for _, axis in self._places[dimension])

    def is_spatial(self, dimension: str) -> bool:
        return any(each.role.convolved and axis > 0 for each, axis in self._places[dimension])

    def is_past(self, dimension: str) -> bool:
        """Whether it could be the length of a cache of keys and values."""
        return not self.is_batch(dimension) and all(
            each.dtype.is_floating_point() and len(each.dimensions) > 3 and not each.role.convolved
            for each, _ in self._places[dimension]
        )

    def is_step(self, dimension: str) -> bool:
        """Whether it counts the new tokens of a decoder that has a cache."""
        has_ids = any(e.dtype.is_integer() and not e.role.masks for e, _ in self._places[dimension])
        return has_ids and any(map(self.is_past, self._places))

    def shapes(self, relations: Relations, sizes: Mapping[str, int]) -> Shapes:
        def size(dimension: Dimension) -> int:
            if isinstance(dimension, int):
                return dimension
            if dimension in sizes:
                return sizes[dimension]
            return max(0, sum(map(size, relations[dimension])))

        return {each.name: tuple(map(size, each.dimensions)) for each in self.inputs}

    def sizes_in(self, shapes: Shapes) -> dict[str, int]:
        return {
            dimension: shapes[each.name][axis]
            for dimension, places in self._places.items()
            for each, axis in places
            if axis < len(shapes.get(each.name, ()))
        }

    def hypotheses(self, seen: Sequence[Shapes]) -> list[Relations]:
        """Ways in which the dimensions may be related, from the loosest to the tightest."""
        dimensions = list(self._places)
        batches = _tie({d: d if not self.is_batch(d) else 0 for d in dimensions})
        candidates = [
            self._declared(),
            {},
            batches,
            *self._caches(batches),
            *([self._observed(seen)] if seen else []),
            _tie({d: self._places[d][0][1] for d in dimensions}),
            _tie(
                {
                    d: self._places[d][0][1] - len(self._places[d][0][0].dimensions)
                    for d in dimensions
                }
            ),
            _tie({d: self.is_batch(d) for d in dimensions}),
            _tie(dict.fromkeys(dimensions)),
        ]
        return [each for i, each in enumerate(candidates) if each not in candidates[:i]]

    def _declared(self) -> Relations:
        """Names such as "2*n + 1" and "past + new", where the terms are dimensions too."""
        relations: Relations = {}
        for dimension in self._places:
            text, terms = dimension.replace(" ", ""), list[Dimension]()
            matches = list(_TERM.finditer(text))
            for sign, factor, word in (match.groups() for match in matches):
                term = int(sign + word) if word.isdecimal() else sign.strip("+") + word
                terms += [term] * int(factor or 1)
            if (
                "".join(match[0] for match in matches) == text
                and any(symbol in text for symbol in "+-*")
                and all(isinstance(term, int) or term in self._places for term in terms)
            ):
                relations[dimension] = tuple(terms)
        return relations

    def _caches(self, batches: Relations) -> Iterator[Relations]:
        """A mask is as long as the cached tokens and the new ones together."""
        pasts = [d for d in self._places if self.is_past(d)]
        masks = [e.dimensions[-1] for e in self.inputs if e.role.masks and len(e.dimensions) > 1]
        news = [
            each.dimensions[1]
            for each in self.inputs
            if len(each.dimensions) in (2, 3) and each.dimensions[-1] not in masks
        ]
        if not pasts:
            return
        for tied in (batches, batches | _tie(dict.fromkeys(pasts))):
            if news:
                tied = tied | _tie({d: 0 for d in news if isinstance(d, str) and d not in tied})
                totals = (d for d in masks if isinstance(d, str) and d not in news)
                tied |= {total: (pasts[0], news[0]) for total in totals if total not in pasts}
            yield tied

    def _observed(self, seen: Sequence[Shapes]) -> Relations:
        """The equalities and sums that hold in all of the user's samples."""
        sizes = [self.sizes_in(shapes) for shapes in seen]
        history = {d: tuple(each.get(d, 0) for each in sizes) for d in self._places}
        relations = _tie({d: (self.is_batch(d), history[d]) for d in history})
        lengths = [d for d in self.free(relations) if not self.is_batch(d) and all(history[d])]
        for a, b in combinations(lengths, 2):
            sums = tuple(x + y for x, y in zip(history[a], history[b], strict=True))
            relations |= {d: (a, b) for d in lengths if history[d] == sums}
        return relations


def _tie(keys: Mapping[str, Hashable]) -> Relations:
    """Make each dimension equal to the first one with the same key."""
    first: dict[Hashable, str] = {}
    return {d: (first[key],) for d, key in keys.items() if first.setdefault(key, d) != d}
