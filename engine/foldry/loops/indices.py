"""Simplifying the integer arithmetic of a function: indices, bindings, extents and conditions."""

import math
from dataclasses import replace

from foldry.loops.ir import (
    Axis,
    Block,
    Body,
    Const,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Op,
    Statement,
    Store,
    Var,
)
from foldry.loops.knowledge import Knowledge, within
from foldry.loops.operators import CHOICES, INDEX_TYPES, INTEGERS, apply
from foldry.loops.traversal import sizes

_TRUE, _FALSE = Const(True, "bool"), Const(False, "bool")


def simplify_indices(function: Function) -> Function:
    """An equal function, without the branches that the bounds of its loops decide.

    Floats, and integer arithmetic that may wrap, stay as they are.
    """
    scalars = [p for p in function.parameters if isinstance(p, Var)]
    intervals = {var: (-math.inf, math.inf) for var in scalars if var.dtype in INDEX_TYPES}
    shapes = [size for p in function.parameters if not isinstance(p, Var) for size in p.shape]
    intervals |= dict.fromkeys(sizes(function), (-math.inf, math.inf))
    intervals |= {size: (0, math.inf) for size in shapes if isinstance(size, Var)}
    return replace(function, body=_body(function.body, Knowledge(intervals)))


def _body(body: Body, known: Knowledge) -> Body:
    result: list[Statement] = []
    for node in body:
        match node:
            case Store():
                indices = tuple(_expr(index, known) for index in node.indices)
                result.append(Store(node.buffer, indices, _expr(node.value, known)))
            case Let():
                result.append(Let(node.var, _expr(node.value, known)))
                if node.var.dtype in INTEGERS:
                    known = known.bounding(node.var, known.interval(node.value))
            case If():
                result += _branch(node, known)
            case For():
                start, extent = _expr(node.start, known), _expr(node.extent, known)
                if inner := _body(node.body, known.ranging(node.var, start, extent)):
                    result.append(replace(node, start=start, extent=extent, body=inner))
            case Block():
                result += _block(node, known)
            case _:
                result.append(node)
    return tuple(result)


def _branch(branch: If, known: Knowledge) -> Body:
    condition = _expr(branch.condition, known)
    if isinstance(condition, Const):
        return _body(branch.then if condition.value else branch.otherwise, known)
    then = _body(branch.then, known.given(condition))
    return (If(condition, then, _body(branch.otherwise, known.given(apply("not", condition)))),)


def _block(block: Block, known: Knowledge) -> Body:
    predicate = _expr(block.predicate or _TRUE, known)
    if predicate == _FALSE:
        return ()
    # Bindings are not simplified under the predicate: TVM matches its terms against theirs.
    axes = tuple(replace(axis, value=_expr(axis.value, known)) for axis in block.axes)
    known = known.given(predicate)
    for axis in axes:
        known = _bound(axis, known)
    init, body = _body(block.init, known), _body(block.body, known)
    guard = None if predicate == _TRUE else predicate
    return (replace(block, axes=axes, predicate=guard, init=init, body=body),)


def _bound(axis: Axis, known: Knowledge) -> Knowledge:
    """Nothing makes a binding keep to its axis's domain, so that has to be proved."""
    if _expr(within(axis.value, axis.start, axis.extent), known) == _TRUE:
        return known.ranging(axis.var, axis.start, axis.extent)
    return known.bounding(axis.var, known.interval(axis.value))


def _expr(expr: Expr, known: Knowledge) -> Expr:
    if isinstance(expr, Load):
        return Load(expr.buffer, tuple(_expr(index, known) for index in expr.indices))
    if not isinstance(expr, Op):
        return expr
    first = _expr(expr.args[0], known)
    if expr.op in CHOICES and isinstance(first, Const):
        return _expr(expr.args[1 if first.value else 2], known)
    if expr.op == "if_then_else":  # The only choice whose unused arm is not evaluated.
        then = _expr(expr.args[1], known.given(first))
        otherwise = _expr(expr.args[2], known.given(apply("not", first)))
        return replace(expr, args=(first, then, otherwise))
    args = (first, *(_expr(arg, known) for arg in expr.args[1:]))
    if expr.op in ("and", "or"):
        neutral, absorbing = (_TRUE, _FALSE) if expr.op == "and" else (_FALSE, _TRUE)
        if absorbing in args:
            return absorbing
        if neutral in args:
            return args[first == neutral]
    if expr.op == "not" and isinstance(first, Const):
        return Const(not first.value, "bool")
    return known.simplified(replace(expr, args=args))
