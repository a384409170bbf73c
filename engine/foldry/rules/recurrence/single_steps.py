"""The equations of a GRU, LSTM or RNN operator that runs for one step, as exported cells do."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import is_constant, operand, optional_operand, param, shape
from foldry.graph.usage import is_read
from foldry.rewriting import Builder, Phase, expect, made_by, rule
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.deferred import stored
from foldry.rules.recurrence.matrices import OPERATORS, opaque, width
from foldry.rules.recurrence.polynomial import ONE, Activation, Gate, Polynomial, Term

_USUAL_ACTIVATIONS = {
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
    "RNN": ["Tanh"],
}
_LENGTHS, INITIAL_STATE, _MEMORY, _PEEPHOLES = range(4, 8)


@rule("recurrence.only-step", OPERATORS, phase=Phase.FOLD)
def only_step(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Where an operator is one step of many, its list of states is read from its last state."""
    expect(len(node.outputs) > 1 and all(map(is_read, node.outputs[:2])))
    expect(shape(operand(node, 0))[0] == 1 and not param(node, "layout"))
    expect(not optional_operand(node, _LENGTHS))
    steps, last = node.outputs[:2]
    expect(
        node.graph is not g.workspace.model.graph
        or made_by(optional_operand(node, INITIAL_STATE), node.op_type)
        or any(user.op_type == node.op_type for user in last.consumers())
    )
    return {steps: g.op("Unsqueeze", last, axes=[0])}


def single_step(node: ir.Node) -> tuple[Polynomial, Polynomial]:
    """The new state, and an LSTM's new memory."""
    expect(shape(operand(node, 0))[0] == 1 and param(node, "direction") != "bidirectional")
    expect(not any(param(node, name) for name in ("clip", "input_forget", "layout")))
    expect(not optional_operand(node, _LENGTHS) and not optional_operand(node, _PEEPHOLES))
    usual = _USUAL_ACTIVATIONS[node.op_type]
    activations = list(map(Activation, param(node, "activations", usual)[: len(usual)]))
    expect({activation.name for activation in activations} <= {"Relu", "Sigmoid", "Tanh"})
    size = width(operand(node, 2))
    state, memory = (
        opaque(given) if (given := optional_operand(node, position)) else p.of_term(ONE, 0)
        for position in (INITIAL_STATE, _MEMORY)
    )
    own = _shares(node, opaque(operand(node, 0)), 0, size)
    recurrent = _shares(node, state, 1, size)

    def gate(position: int, activation: int = 0) -> Polynomial:
        return p.of_gate(Gate(activations[activation], p.total(own[position], recurrent[position])))

    if node.op_type == "RNN":
        return gate(0), ()
    if node.op_type == "LSTM":
        memory = p.total(p.times(gate(2), memory), p.times(gate(0), gate(3, 1)))
        return p.times(gate(1), p.of_gate(Gate(activations[2], memory))), memory
    expect(param(node, "linear_before_reset"))
    candidate = p.of_gate(Gate(activations[1], p.total(own[2], p.times(gate(1), recurrent[2]))))
    return p.total(candidate, p.times(gate(0), p.total(state, p.scaled(candidate, -1)))), ()


def _shares(node: ir.Node, source: Polynomial, side: int, size: int) -> list[Polynomial]:
    """What the input (side 0) or the state (side 1) adds to each gate, with its bias."""
    weights, bias = operand(node, 1 + side), optional_operand(node, 3)
    expect(is_constant(weights) and (bias is None or is_constant(bias)))
    units = size * {"GRU": 3, "LSTM": 4, "RNN": 1}[node.op_type]
    whole = p.projected(source, stored(weights).apply(np.transpose), width(weights))
    if bias is not None:
        half = range(side * units, (side + 1) * units)
        whole = p.total(whole, p.of_term(Term(matrix=stored(bias).columns(half))))
    return [p.columns(whole, range(start, start + size)) for start in range(0, units, size)]
