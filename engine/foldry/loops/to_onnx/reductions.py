"""Stores that accumulate."""

from foldry.loops.ir import Expr, Load, Op
from foldry.loops.operators import apply, cast, is_zero
from foldry.loops.to_onnx.graph import Dims, InexpressibleError, Tensor
from foldry.loops.to_onnx.products import contraction, convolution
from foldry.loops.to_onnx.values import Values
from foldry.loops.traversal import read, variables

_REDUCERS = {
    "add": ("ReduceSum", "Add"),
    "sub": ("ReduceSum", "Sub"),
    "mul": ("ReduceProd", "Mul"),
    "max": ("ReduceMax", "Max"),
    "min": ("ReduceMin", "Min"),
}
_HAVE_MATMUL = ("float16", "float32", "float64", "int32", "int64", "uint32", "uint64")


def accumulated(values: Values, own: Load, update: Expr, start: Expr, summed: Dims) -> Tensor:
    """What `own = update` leaves after all values of `summed`, when `own` begins as `start`."""
    name, term = _step(own, update)
    reducer, combiner = _REDUCERS[name]
    total = _product(values, term, summed) if reducer == "ReduceSum" else None
    if total is None:
        tensor = values.of(term)
        dims = values.ordered([*tensor.dims, *summed])
        axes = values.g.constant([dims.index(var) for var in summed])
        reduced = values.g.node(reducer, values.spread(tensor, dims), axes, keepdims=0)
        total = Tensor(reduced, tuple(var for var in dims if var not in summed))
    if name == "add" and is_zero(start):
        return total
    first = values.of(cast(start, own.dtype))
    dims = values.ordered([*first.dims, *total.dims])
    return Tensor(
        values.g.node(combiner, *(values.g.aligned(t, dims) for t in (first, total))), dims
    )


def _step(own: Load, update: Expr) -> tuple[str, Expr]:
    """The operator that takes in each step, and what it takes in."""
    if isinstance(update, Op) and update.op in _REDUCERS:
        for inner, term in (update.args, update.args[::-1])[: 1 if update.op == "sub" else 2]:
            if own.buffer in read(term):
                continue
            if inner == own:
                return update.op, term
            if isinstance(inner, Op) and inner.op == update.op != "sub":
                return update.op, apply(update.op, _step(own, inner)[1], term)
    raise InexpressibleError(
        "writes an element many times, other than as a sum, product, max or min"
    )


def _product(values: Values, term: Expr, summed: Dims) -> Tensor | None:
    if not (isinstance(term, Op) and term.op == "mul" and term.dtype in _HAVE_MATMUL):
        return None
    a, b = term.args
    if isinstance(a, Load) and isinstance(b, Load) and term.dtype == "float32":
        found = convolution(values, a, b, summed) or convolution(values, b, a, summed)
        if found:
            return found
    if {*summed} <= variables(a) & variables(b):
        return contraction(values, values.of(a), values.of(b), summed)
    return None
