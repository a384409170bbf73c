"""The stores of a function, one after another, each for all iterations of its loops at once."""

from collections.abc import Mapping
from itertools import accumulate
from math import prod

import onnx
from onnx import helper

from foldry.loops.evaluation import sizes_at
from foldry.loops.ir import (
    Allocate,
    Block,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    Let,
    Load,
    Op,
    Store,
    Var,
)
from foldry.loops.operators import cast, conjuncts
from foldry.loops.samples import dimensions
from foldry.loops.to_onnx.graph import Graph, InexpressibleError, onnx_type
from foldry.loops.to_onnx.reductions import accumulated
from foldry.loops.to_onnx.values import Values, is_unit
from foldry.loops.traversal import levels, read, substitute, variables, walk, written
from foldry_schemas.errors import FoldryError

OPSET, _IR_VERSION = 18, 8
Extents = Mapping[Var, Expr]
_MOST_LEVELS, _MOST_OPERANDS = 200, 20_000
"""Of a variable's value, with the variables in it written out."""
_FAR_FROM_OVERFLOW = 1 << 24
_PARTIAL = "runs for only a part of its loops' range"


def to_onnx(function: Function) -> onnx.ModelProto:
    """A model with an output for each buffer that is written, in the parameters' order.

    It takes for granted that a block runs once for each value of its axes, and that loops can be
    split between statements. Only a check against the function shows whether that is so.
    """
    export = _Export(function)
    export.run(function.body, {}, function.name)
    changed, g = written(function), export.g
    used = {name for node in g.nodes for name in node.input}
    inputs = [p for p in function.parameters if p not in changed or p.name in used]
    results = {
        p: g.fresh(f"{p.name}_out") if p in inputs else p.name
        for p in function.parameters
        if p in changed
    }
    if not results:
        raise _cannot(function.name, "writes none of its parameters")
    g.nodes += [helper.make_node("Identity", [export.known[p]], [n]) for p, n in results.items()]
    graph = helper.make_graph(
        g.nodes,
        function.name,
        [_declared(parameter, parameter.name) for parameter in inputs],
        [_declared(parameter, name) for parameter, name in results.items()],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _declared(parameter: Buffer | Var, name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx_type(parameter.dtype), dimensions(parameter))


def _cannot(block: str, reason: str) -> FoldryError:
    return FoldryError(
        "cannot-comply", f"ONNX cannot express {block!r}: it {reason}. Ask for TVMScript instead."
    )


class _Export:
    def __init__(self, function: Function) -> None:
        self.g = g = Graph([parameter.name for parameter in function.parameters])
        self.known: dict[Buffer | Var, str] = {p: p.name for p in function.parameters}
        buffers = [p for p in function.parameters if isinstance(p, Buffer)]
        changed = written(function)
        for buffer in sorted(buffers, key=lambda buffer: buffer in changed):
            for axis, size in enumerate(buffer.shape):
                if isinstance(size, Var) and size not in self.known:
                    length = g.node("Gather", g.node("Shape", buffer.name), g.constant(axis))
                    self.known[size] = g.cast(length, size.dtype)

    def run(self, body: Body, extents: Extents, block: str) -> None:
        lets: dict[Var, Expr] = {}
        for given in body:
            match statement := substitute(given, lets) if lets else given:
                case For(start=Const(0)):
                    self.run(statement.body, {**extents, statement.var: statement.extent}, block)
                case Block():
                    self._block(statement, extents)
                case Store():
                    self._store(statement, None, extents, block)
                case Let():
                    if _is_too_large(statement.value):
                        name = statement.var.name
                        raise _cannot(block, f"makes {name!r} too large an expression")
                    lets[statement.var] = statement.value
                case Allocate():
                    pass
                case _:
                    inner = (each.name for each in walk(statement) if isinstance(each, Block))
                    raise _cannot(next(inner, block), _PARTIAL)

    def _block(self, block: Block, around: Extents) -> None:
        extents = {axis.var: axis.extent for axis in block.axes}
        trims = all(_may_only_trim(part, around, extents) for part in conjuncts(block.predicate))
        if not (trims and _keeps_up(around, extents)):
            raise _cannot(block.name, _PARTIAL)
        match block.init, block.body:
            case (), _:
                self.run(block.body, extents, block.name)
            case (Store() as init,), (Store() as store,) if _own(init) == _own(store):
                self._store(store, init.value, extents, block.name)
            case _:
                raise _cannot(block.name, "reduces into several places at once")

    def _store(self, store: Store, start: Expr | None, extents: Extents, block: str) -> None:
        try:
            self.known[store.buffer] = _stored(Values(self.g, self.known, extents), store, start)
        except InexpressibleError as error:
            raise _cannot(block, str(error)) from None


def _is_too_large(expr: Expr) -> bool:
    totals = enumerate(accumulate(map(len, levels(expr))), 1)
    return any(depth > _MOST_LEVELS or total > _MOST_OPERANDS for depth, total in totals)


def _may_only_trim(condition: Expr, loops: Extents, axes: Extents) -> bool:
    """Whether a part of `T.where` can be the end of an uneven split, which the axes leave out.

    Any other, such as `i < 100` in a loop over `n`, could hold on all of the check's samples.
    """
    if read(condition):
        return False
    if all(var in loops and not variables(loops[var]) for var in variables(condition)):
        return True
    match condition:
        case Op("lt" | "le", (_, end)) | Op("gt" | "ge", (end, _)) if sizes := variables(end):
            return sizes <= variables(tuple(axes.values()))
    return False


def _keeps_up(loops: Extents, axes: Extents) -> bool:
    """Whether the loops still have a turn for each point of the axes past the samples' sizes."""
    if read(both := (*loops.values(), *axes.values())):
        return False
    symbols = variables(both) - loops.keys()
    for symbol in symbols:
        for size in (1 << bits for bits in range(6, 30, 2)):
            values = {**dict.fromkeys(loops, 0), **dict.fromkeys(symbols, 1), symbol: size}
            turns, points = (prod(sizes_at(each.values(), values)) for each in (loops, axes))
            if turns < points:
                return False
            if turns > _FAR_FROM_OVERFLOW:
                break
    return True


def _own(store: Store) -> Load:
    return Load(store.buffer, store.indices)


def _stored(values: Values, store: Store, start: Expr | None) -> str:
    """The whole buffer after the store."""
    own, buffer = _own(store), store.buffer
    dims = tuple(index for index in store.indices if isinstance(index, Var))
    whole = all(
        values.covers(index, size) or is_unit(index, size)
        for index, size in zip(store.indices, buffer.shape, strict=True)
    )
    if not whole or len(set(dims)) < len(dims):
        raise InexpressibleError(f"does not write all of {buffer.name!r}, one axis to a dimension")
    if any(isinstance(n, Load) and n.buffer is buffer and n != own for n in walk(store.value)):
        raise InexpressibleError(f"reads other elements of {buffer.name!r} while it writes them")
    summed = tuple(var for var in values.extents if var not in dims)
    if summed:
        tensor = accumulated(values, own, store.value, start or own, summed)
    elif start is None:
        tensor = values.of(cast(store.value, buffer.dtype))
    else:
        raise InexpressibleError("has an initial value, but no axis to reduce")
    name = values.spread(tensor, dims)
    if len(dims) == len(store.indices):
        return name
    return values.g.node("Reshape", name, values.shape(buffer.shape), allowzero=1)
