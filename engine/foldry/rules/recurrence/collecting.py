"""The ways in which a loop hands out the value of every step."""

import onnx_ir as ir

from foldry.algebra import at_most
from foldry.graph.facts import axis_of, dtype, operands, param, rank, shape
from foldry.graph.parameters import END
from foldry.rewriting import Builder, NearMiss, made_by, require
from foldry.rules.recurrence.counting import ITERATION, at_iteration
from foldry.rules.recurrence.frames import cuts_with, joined_along, stacked_along
from foldry.rules.recurrence.iterations import Carried, Collected, Iterations
from foldry.rules.recurrence.lifting import Lifter

_UNEXPLAINED = "the loop also carries a result that is not the state of a cell"


def scan_output(g: Builder, lifter: Lifter, output: Collected) -> ir.Value:
    steps = lifter.lift(output.each)
    if output.backwards:
        steps = g.op("Slice", steps, starts=[-1], ends=[-END], axes=[0], steps=[-1])
    return stacked_along(g, steps, output.axis)


def accumulated(
    g: Builder, loop: Iterations, lifter: Lifter, state: Carried
) -> dict[ir.Value, ir.Value]:
    """What replaces the final value of a carried variable that is no cell's state."""
    if state.variable in loop.counters.known:
        last = at_iteration(loop.counters.known[state.variable], loop.count)
        count = g.reshape(g.op("Identity", [last]), shape(state.initial))
        return {state.final: g.op("Cast", count, to=int(dtype(state.initial)))}
    node = made_by(state.updated, "Concat", "ScatterND", "SequenceInsert")
    if node is None:
        raise NearMiss(_UNEXPLAINED)
    if node.op_type == "Concat" and len(node.inputs) == 3:
        return {state.final: _spliced(g, loop, lifter, state, node)}
    require(node.inputs[0] is state.variable, _UNEXPLAINED)
    match node.op_type, operands(node):
        case "SequenceInsert", [_, each]:
            return _listed(g, state, lifter.lift(each))
        case "Concat", [_, each]:
            axis = axis_of(node, rank(each))
            steps = joined_along(g, lifter.lift(each), axis)
            return {state.final: g.op("Concat", state.initial, steps, axis=axis)}
        case "ScatterND", [_, position, each] if param(node, "reduction", "none") == "none":
            require(loop.counters.integers(position) == [ITERATION], _UNEXPLAINED)
            return {state.final: _filled(g, loop, state, lifter.lift(each))}
    raise NearMiss(_UNEXPLAINED)


def _listed(g: Builder, state: Carried, steps: ir.Value) -> dict[ir.Value, ir.Value]:
    require(made_by(state.initial, "SequenceEmpty"), "the list of steps does not start empty")
    joins = state.final.consumers()
    if state.final.is_graph_output() or not all(
        join.op_type == "ConcatFromSequence" and join.graph is state.final.graph for join in joins
    ):
        return {state.final: g.op("SplitToSequence", steps, axis=0, keepdims=0)}
    return {
        join.outputs[0]: stacked_along(g, steps, axis_of(join, rank(steps)))
        if param(join, "new_axis")
        else joined_along(g, steps, axis_of(join, rank(steps) - 1))
        for join in joins
    }


def _filled(g: Builder, loop: Iterations, state: Carried, steps: ir.Value) -> ir.Value:
    """A buffer of which each iteration has written its own row."""
    dims = shape(state.initial)
    require(dims[0] == loop.count, "the loop may not fill the whole buffer of steps")
    return g.reshape(steps, dims)


def _spliced(
    g: Builder, loop: Iterations, lifter: Lifter, state: Carried, node: ir.Node
) -> ir.Value:
    """buffer = Concat(buffer[:i], step, buffer[i + 1:])."""
    before, each, after = operands(node)
    dims = shape(state.initial)
    require(axis_of(node, len(dims)) == 0 and shape(each) == (1, *dims[1:]), _UNEXPLAINED)
    for part, wanted in ((before, (0, ITERATION)), (after, (ITERATION + 1, None))):
        cut = made_by(part, "Slice")
        if cut is None or cut.inputs[0] is not state.variable:
            raise NearMiss(_UNEXPLAINED)
        spans = {
            axis: (start, None if end is not None and at_most(dims[axis], end) else end, step)
            for axis, (start, end, step) in cuts_with(cut, loop.counters.integers).items()
        }
        require(spans.pop(0, None) == (*wanted, 1), _UNEXPLAINED)
        require({*spans.values()} <= {(0, None, 1)}, _UNEXPLAINED)
    return _filled(g, loop, state, lifter.lift(each))
