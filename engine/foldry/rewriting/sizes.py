"""Turns symbolic sizes back into nodes that compute them."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import onnx_ir as ir

from foldry.algebra import Call, Expr, Int, Var, at_most
from foldry.algebra.polynomial import Atom, terms
from foldry.graph.facts import NotKnown, Shape, facts

if TYPE_CHECKING:
    from foldry.rewriting.builder import Builder

_OPERATORS = {"floordiv": "Div", "min": "Min", "max": "Max"}


def constant_target(source: Shape | None, dims: Sequence[Int]) -> list[int] | None:
    """A constant second operand with which Reshape gives these dimensions, if there is one."""
    if 0 in dims:
        return None
    symbolic = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    copied = source is not None and all(
        source[axis : axis + 1] == (dims[axis],) for axis in symbolic
    )
    # Beside a copied dimension, which may be zero, -1 would be ambiguous.
    if copied or len(symbolic) == 1:
        return [dim if isinstance(dim, int) else 0 if copied else -1 for dim in dims]
    return None


def vector(g: "Builder", dims: Sequence[Int]) -> ir.Value:
    """An int64 vector of these sizes."""
    if dims and isinstance(first := dims[0], Expr) and isinstance(first.atom, Var):
        whole, _ = _origin(g, first.atom)
        if facts(whole).shape == tuple(dims):
            return g.op("Shape", whole)
    parts = []
    for is_static, run in groupby(dims, lambda dim: isinstance(dim, int)):
        if is_static:
            parts.append(g.constant(list(run), ir.DataType.INT64))
        else:
            parts += [_single(g, dim) for dim in run]
    if not parts:
        return g.constant([], ir.DataType.INT64)
    return parts[0] if len(parts) == 1 else g.op("Concat", *parts, axis=0)


def scalar(g: "Builder", dim: Int) -> ir.Value:
    """The size as an int64 tensor of rank 0."""
    if isinstance(dim, int):
        return g.constant(dim, ir.DataType.INT64)
    return g.op("Squeeze", _single(g, dim), axes=[0])


def _single(g: "Builder", dim: Int) -> ir.Value:
    if not isinstance(dim, Expr):
        return g.constant([dim], ir.DataType.INT64)
    total = None
    for monomial, coefficient in sorted(terms(dim).items(), reverse=True):
        factors = [_atom(g, atom) for atom in monomial]
        if coefficient != 1 or not factors:
            factors.append(_single(g, coefficient))
        term = factors[0]
        for factor in factors[1:]:
            term = g.op("Mul", term, factor)
        total = term if total is None else g.op("Add", total, term)
    assert total is not None
    return total


def _atom(g: "Builder", atom: Atom) -> ir.Value:
    if isinstance(atom, Call):
        # Div truncates, and before opset 12 Min and Max take only floats.
        if not (
            at_most(0, atom.left) and at_most(0, atom.right)
            if atom.function == "floordiv"
            else g.opset >= 12
        ):
            raise NotKnown
        return g.op(_OPERATORS[atom.function], _single(g, atom.left), _single(g, atom.right))
    assert isinstance(atom, Var)
    value, axis = _origin(g, atom)
    if g.opset >= 15:
        return g.op("Shape", value, start=axis, end=axis + 1)
    return g.op("Gather", g.op("Shape", value), [axis])


def _origin(g: "Builder", variable: Var) -> tuple[ir.Value, int]:
    value, axis = g.workspace.inference.origins[variable]
    exists = value.graph is not None or value.producer() in g.nodes
    if not exists or value.producer() is g.anchor or facts(value).shape is None:
        raise NotKnown
    return value, axis
