"""Expressions within one loop nest, as tensors over its variables."""

from collections.abc import Mapping, Sequence

from foldry.loops import linear
from foldry.loops.ir import Buffer, Const, Expr, Load, Op, Var
from foldry.loops.operators import INTEGER_DIVISIONS, apply, cast
from foldry.loops.to_onnx.elementwise import elementwise
from foldry.loops.to_onnx.graph import Dims, Graph, InexpressibleError, Tensor
from foldry.loops.traversal import variables


def is_unit(index: Expr, size: Expr) -> bool:
    """Whether this is the only index of a dimension of size 1."""
    return linear.size(index) == 0 and linear.size(size) == 1


class Values:
    def __init__(
        self, g: Graph, known: Mapping[Buffer | Var, str], extents: Mapping[Var, Expr]
    ) -> None:
        """`known` has the tensors of buffers and scalars, and `extents` the nest's variables."""
        self.g, self.extents, self._known = g, extents, known

    def ordered(self, used: Sequence[Var] | set[Var]) -> Dims:
        return tuple(var for var in self.extents if var in used)

    def of(self, expr: Expr, *, guarded: bool = False) -> Tensor:
        """A `guarded` expression is not always evaluated, so its indices may be out of bounds
        and its divisors zero."""
        g = self.g
        match expr:
            case Const():
                return Tensor(g.constant(expr.value, expr.dtype))
            case Var() if expr in self.extents:
                count = g.node("Range", g.constant(0), self.size(self.extents[expr]), g.constant(1))
                return Tensor(g.cast(count, expr.dtype), (expr,))
            case Var() if expr in self._known:
                return Tensor(self._known[expr])
            case Var():
                raise InexpressibleError(f"depends on {expr.name!r}, which is not one of its axes")
            case Load():
                return self._load(expr, guarded)
            case Op("max", (x, Const(0)) | (Const(0), x), "float32"):
                tensor = self.of(x, guarded=guarded)
                return Tensor(g.node("Relu", tensor.name), tensor.dims)
        guarded = guarded or expr.op in ("if_then_else", "and", "or")
        operands = [self.of(arg, guarded=guarded) for arg in expr.args]
        dims = self.ordered([var for operand in operands for var in operand.dims])
        names = [g.aligned(each, dims) for each in operands]
        if guarded and expr.op in INTEGER_DIVISIONS and not isinstance(expr.args[1], Const):
            is_zero = g.node("Equal", names[1], g.constant(0, expr.dtype))
            names[1] = g.node("Add", names[1], g.cast(is_zero, expr.dtype))
        return Tensor(elementwise(g, expr, names), dims)

    def size(self, expr: Expr) -> str:
        tensor = self.of(cast(expr, "int64"))
        if tensor.dims:
            raise InexpressibleError("has a loop whose length depends on another")
        return tensor.name

    def shape(self, sizes: Sequence[Expr]) -> str:
        return self.g.vector([self.size(size) for size in sizes])

    def spread(self, tensor: Tensor, dims: Dims) -> str:
        """With exactly these dimensions, each at its full length."""
        name = self.g.aligned(tensor, dims)
        if len(tensor.dims) == len(dims):
            return name
        return self.g.node("Expand", name, self.shape([self.extents[var] for var in dims]))

    def contents(self, buffer: Buffer) -> str:
        if buffer not in self._known:
            raise InexpressibleError(f"reads {buffer.name!r} before all of it is written")
        return self._known[buffer]

    def covers(self, index: Expr, size: Expr) -> bool:
        return (
            isinstance(index, Var)
            and index in self.extents
            and linear.terms(self.extents[index]) == linear.terms(size)
        )

    def _load(self, load: Load, guarded: bool) -> Tensor:
        name = self.contents(load.buffer)
        pairs = list(zip(load.indices, load.buffer.shape, strict=True))
        used = [var for index in load.indices for var in self.ordered(variables(index))]
        if len(used) > len(set(used)):  # Dimensions that share a variable are picked together.
            flat: Expr = Const(0, "int64")
            total: Expr = Const(1, "int64")
            for index, size in pairs:
                flat = apply("add", apply("mul", flat, size), index)
                total = apply("mul", total, size)
            name, pairs = self.g.node("Reshape", name, self.g.constant([-1])), [(flat, total)]
        dims: Dims = ()
        for index, size in pairs:
            picked = self._pick(name, len(dims), index, size, guarded)
            name, dims = picked.name, dims + picked.dims
        return Tensor(name, dims)

    def _pick(self, name: str, axis: int, index: Expr, size: Expr, guarded: bool) -> Tensor:
        """The tensor with `axis` replaced by the dimensions of `index`, and these dimensions."""
        g = self.g
        if isinstance(index, Var) and self.covers(index, size):
            return Tensor(name, (index,))
        positions = cast(index, "int64")
        if guarded:
            last = apply("sub", size, Const(1, "int64"))
            positions = apply("max", apply("min", positions, last), Const(0, "int64"))
        tensor = self.of(positions, guarded=guarded)
        return Tensor(g.node("Gather", name, tensor.name, axis=axis), tensor.dims)
