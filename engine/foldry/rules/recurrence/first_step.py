"""Recovers a constant initial state, whose products with the weights have been folded."""

import numpy as np

from foldry.graph.facts import NotKnown
from foldry.rewriting import expect
from foldry.rules.recurrence.cell import Cell, coefficients
from foldry.weights import Array

_ROUNDING = 2e-6


def folded_state(first: Cell, cell: Cell) -> Array:
    """The state from which `cell` computes what `first`, which reads no state, does."""
    expect(first.equations == cell.equations)
    own, usual = first.weights, cell.weights
    expect(np.array_equal(own.input, usual.input))
    excess = own.bias - usual.bias
    inner_excess = own.recurrent_bias - usual.recurrent_bias
    if cell.step.op_type == "GRU":
        expect(_negligible(excess[:, -cell.size :], usual.bias))
        # Reset before the product, a state weighs each row of weights apart, not only their sum.
        expect(cell.step.linear_before_reset or _resets_alike(first, cell))
        state = coefficients(first.step.carried, None, cell.size)
    elif _negligible(excess, usual.bias):
        state = np.zeros((1, cell.size), np.float32)
    elif np.isfinite(excess).all() and np.isfinite(usual.recurrent).all():
        solution = np.linalg.lstsq(usual.recurrent.T.astype(np.float64), excess.T)[0]
        state = solution.T.astype(np.float32)
    else:
        raise NotKnown
    expect(_negligible(state @ usual.recurrent - excess - inner_excess, own.bias))
    return state


def _resets_alike(first: Cell, cell: Cell) -> bool:
    folded = {term.matrix.arguments[-1] for _, term, _ in first.step.reset_part if term.matrix}
    return folded == {term.matrix for _, term, _ in cell.step.reset_part}


def _negligible(error: Array, beside: Array) -> bool:
    return bool(np.abs(error).max() <= _ROUNDING * max(1.0, np.abs(beside).max()))
