"""Attaches facts to values, and remembers where each symbolic dimension can be read.

Only the declared shapes of the model's inputs are trusted: exporters and hand edits leave wrong
ones on other tensors.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from foldry.algebra import Expr, Int, Var, substitute, symbol, variables
from foldry.graph.facts import Facts, NotKnown, Shape, facts, operands
from foldry.graph.operators import captures, is_pure, kind, signature_of
from foldry.shapes.registry import INFERRERS, Dims, Inferred
from foldry.shapes.standard import StandardInference

LARGEST_DIM = 2**31 - 1
_LONGEST_EXPRESSION = 240
# A malformed node, such as one in a branch that never runs, must leave its results unknown.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


class Inference:
    def __init__(self, model: ir.Model, untied: frozenset[str] = frozenset()) -> None:
        """`untied` names input dimensions that share a name but are known to differ."""
        self.origins: dict[Var, tuple[ir.Value, int]] = {}
        self._numbers: dict[ir.Value, int] = {}
        self._covers: dict[Int, set[Int]] = {}
        self._standard = StandardInference(model.opset_imports)
        self._static_inputs = all(
            value.shape is not None and value.shape.is_static() for value in model.graph.inputs
        )
        named: dict[str, Int] = {}
        for value in model.graph.inputs:
            self._declare_input(value, named, untied)

    def _declare_input(
        self, value: ir.Value, named: dict[str, Int], untied: frozenset[str]
    ) -> None:
        if not isinstance(value.type, ir.TensorType) or value.shape is None:
            self.assign(value, Inferred(_tensor_type(value)))
            return
        # "?" is no name, and neither is one that an input uses for several of its own axes.
        names = [str(dim) for dim in value.shape]
        shared = {n for n in names if n.isidentifier() and names.count(n) == 1} - untied - {"None"}
        dims = [_static(dim) if name not in named or name not in shared else named[name]
                for dim, name in zip(value.shape, names, strict=True)]  # fmt: skip
        self.assign(value, Inferred(value.dtype, dims))
        known = zip(names, facts(value).shape or (), strict=True)
        named.update((name, dim) for name, dim in known if name in shared)

    def infer(self, node: ir.Node) -> bool:
        """Infer the node's outputs, and say whether anything new is known."""
        results = self._results(node)
        fixed = (
            all(facts(value).fixed for value in (*operands(node), *captures(node)))
            and is_pure(node)
            and not node.op_type.endswith(("QuantizeLinear", "DequantizeLinear"))
        )
        results += [Inferred()] * (len(node.outputs) - len(results))
        changes = [self.assign(v, r, fixed) for v, r in zip(node.outputs, results, strict=False)]
        return any(changes)

    def infer_afresh(self, graph: ir.Graph) -> None:
        """Infer a body, forgetting what earlier assumptions about its inputs implied."""
        for node in graph:
            for value in node.outputs:
                value.meta.pop("facts", None)
            self.infer(node)

    def _results(self, node: ir.Node) -> list[Inferred]:
        if inferrer := INFERRERS.get(kind(node)):
            try:
                result = inferrer(node, self)
                return result if isinstance(result, list) else [result]
            except (NotKnown, *_MALFORMED):
                pass
        if signature_of(node) is None:
            return [self._as_declared(value) for value in node.outputs]
        return self._standard.infer(node)

    def _as_declared(self, value: ir.Value) -> Inferred:
        if value.shape is None or not isinstance(value.type, ir.TensorType):
            return Inferred(_tensor_type(value))
        # A static shape in a dynamic model is most likely left over from before an edit.
        stale = value.shape.is_static() and not self._static_inputs
        return Inferred(value.dtype, [None if stale else _static(dim) for dim in value.shape])

    def assign(self, value: ir.Value, inferred: Inferred, fixed: bool = False) -> bool:
        """Record facts, keeping earlier ones where they say more. Say whether anything changed."""
        old: Facts = value.meta.data.get("facts") or Facts()
        new = Facts(inferred.dtype or old.dtype, old.shape, old.elements, fixed)
        if inferred.dims is not None:
            new.shape = self._complete(value, inferred.dims, old.shape)
        if inferred.elements is not None and any(e is not None for e in inferred.elements.flat):
            new.elements = inferred.elements
        value.meta["facts"] = new
        return _summary(old) != _summary(new)

    def _complete(self, value: ir.Value, dims: Dims, earlier: Shape | None) -> Shape:
        completed: list[Int] = []
        for axis, dim in enumerate(dims):
            if (
                earlier is not None
                and len(earlier) == len(dims)
                and (dim is None or isinstance(earlier[axis], int))
            ):
                dim = earlier[axis]
            elif dim is None or (dim < 0 if isinstance(dim, int) else is_unwieldy(dim)):
                dim = self.symbol_for(value, axis)
            completed.append(dim)
        return tuple(completed)

    def symbol_for(self, value: ir.Value, axis: int) -> Expr:
        # Not by its name, which a tensor in another body may have too.
        number = self._numbers.setdefault(value, len(self._numbers))
        dim = symbol(f"t{number:06}_{axis}", 0, LARGEST_DIM)
        self.origins[next(variables(dim))] = value, axis
        self._covers.pop(dim, None)
        return dim

    def carry_over(self, old: ir.Value, new: ir.Value) -> None:
        """Tell `new`, which replaces `old`, what was known about that."""
        known, own = facts(old), facts(new)
        for axis, dim in enumerate(known.shape or ()):
            atom = dim.atom if isinstance(dim, Expr) else None
            if isinstance(atom, Var) and self.origins.get(atom) == (old, axis):
                self.origins[atom] = new, axis
        if new.producer() is None or known.shape is None:
            return
        dims: Dims = known.shape
        if own.shape is not None and len(own.shape) == len(dims):
            # Only static sizes: a symbol may be one that is first readable after `new`.
            dims = [a if isinstance(a, int) else b for a, b in zip(dims, own.shape, strict=True)]
        else:
            dims = [dim if isinstance(dim, int) else None for dim in dims]
        self.assign(new, Inferred(known.dtype, dims), own.fixed)

    def broadcast(self, shapes: Sequence[Dims], result: ir.Value) -> list[Int | None]:
        """The leading dimensions of `result`, to which these shapes broadcast."""
        if all(other == shapes[0] for other in shapes[1:]):
            return list(shapes[0])
        dimensions = max(map(len, shapes))
        dims: list[Int | None] = []
        for axis in range(dimensions):
            extents = {s[axis - dimensions]: None for s in shapes if dimensions - axis <= len(s)}
            extents.pop(1, None)
            dims.append(self._common_extent(list(extents), result, axis))
        return dims

    def _common_extent(self, extents: list[Int | None], result: ir.Value, axis: int) -> Int | None:
        if len(extents) < 2:
            return extents[0] if extents else 1
        for extent in extents:
            if isinstance(extent, int):
                return extent
        known = [extent for extent in extents if extent is not None]
        if len(known) < len(extents):
            return None
        for extent in known:
            if all(self._absorbs(extent, other) for other in known):
                return extent
        merged = self.symbol_for(result, axis)
        self._covers[merged] = set(known).union(*(self._covers.get(e, ()) for e in known))
        return merged

    def _absorbs(self, extent: Int, other: Int) -> bool:
        """Whether `other` is 1 whenever `extent` is, so that it never stretches it."""
        if extent == other or other in self._covers.get(extent, ()):
            return True
        atom = extent.atom if isinstance(extent, Expr) else None
        try:
            return isinstance(atom, Var) and substitute(other, {atom: 1}) == 1
        except ZeroDivisionError:
            return False


def untied_dimensions(model: ir.Model, samples: Sequence[Mapping[str, Any]]) -> frozenset[str]:
    """The names of input dimensions that stand for several sizes within one sample."""
    untied = set()
    for sample in samples:
        seen: dict[str, int] = {}
        for value in model.graph.inputs:
            sizes = getattr(sample.get(str(value.name)), "shape", ())
            for dim, size in zip(value.shape or (), sizes, strict=False):
                if seen.setdefault(str(dim), size) != size:
                    untied.add(str(dim))
    return frozenset(untied)


def is_unwieldy(dim: Expr) -> bool:
    return sum(len(atom.text) for monomial in dim.terms for atom in monomial) > _LONGEST_EXPRESSION


def _static(dim: int | ir.SymbolicDim) -> int | None:
    return dim if isinstance(dim, int) and dim >= 0 else None


def _tensor_type(value: ir.Value) -> ir.DataType | None:
    return value.dtype if isinstance(value.type, ir.TensorType) else None


def _summary(known: Facts) -> tuple[object, ...]:
    contents = None if known.elements is None else known.elements.tolist()
    return known.dtype, known.shape, contents, known.fixed
