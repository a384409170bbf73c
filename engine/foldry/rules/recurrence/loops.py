"""Recurrences that are written as a Loop or a Scan."""

import onnx_ir as ir

from foldry.algebra import at_most
from foldry.graph.facts import NotKnown, param, shape
from foldry.graph.operators import PRODUCTS, is_pure
from foldry.graph.usage import is_read
from foldry.rewriting import Builder, NearMiss, NoMatch, expect, require, rule
from foldry.rules.recurrence.cell import Cell, cell_of, whole_source
from foldry.rules.recurrence.collecting import accumulated, scan_output
from foldry.rules.recurrence.frames import unreshaped
from foldry.rules.recurrence.iterations import Carried, Iterations, of_loop, of_scan
from foldry.rules.recurrence.lifting import Lifter
from foldry.rules.recurrence.matrices import OPERATORS, SQUASHING, core
from foldry.rules.recurrence.reading import Reader
from foldry.rules.recurrence.steps import step_at
from foldry.rules.recurrence.writing import recur


@rule("recurrence.loop", ("Loop", "Scan"))
def loop_of_cells(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """A Loop or Scan over the steps of GRU, LSTM or RNN cells becomes one operator for each."""
    body: ir.Graph = param(node, "body")
    kinds = {inner.op_type for inner in body}
    expect(kinds & OPERATORS or (kinds & SQUASHING and kinds & PRODUCTS))
    require(is_pure(node), "the loop draws random numbers or has operators that are not known")
    try:
        return _replace(
            g, of_loop(g, node, body) if node.op_type == "Loop" else of_scan(node, body)
        )
    except NotKnown:
        raise NearMiss("not enough is known about the shapes and indices in the loop") from None


def _replace(g: Builder, loop: Iterations) -> dict[ir.Value, ir.Value]:
    lifter, finals = Lifter(g, loop), {}
    for cell, states in _cells(loop):
        require(
            all(shape(state.initial) == shape(state.updated) for state in states),
            "the state may change its shape in the first step",
        )
        inputs = [lifter.lift(source) for source in cell.inputs]
        results = recur(g, cell, loop.count, inputs, [state.initial for state in states])
        lifter.lifted[cell.step.result] = results.steps
        for state, final in zip(states, results.finals, strict=True):
            finals[state.final] = g.reshape(final, shape(state.initial))
            # Keras hands out the last step in a list of one, which each iteration overwrites.
            for copy in loop.carried:
                is_copy = unreshaped(copy.updated) is unreshaped(state.updated)
                if is_copy and copy is not state and is_read(copy.final):
                    require(at_most(1, loop.count), "the loop may never run")
                    finals[copy.final] = g.reshape(final, lifter.dims(copy.updated))
    for state in loop.carried:
        if is_read(state.final) and state.final not in finals:
            finals |= accumulated(g, loop, lifter, state)
    read = [output for output in loop.collected if is_read(output.result)]
    return finals | {output.result: scan_output(g, lifter, output) for output in read}


def _cells(loop: Iterations) -> list[tuple[Cell, list[Carried]]]:
    """Each cell with its state and memory, a layer before those that read it."""
    reader, found, reasons = Reader(), [], []
    for state in loop.carried:
        try:
            cell = cell_of(reader, step_at(reader, state.updated), state.variable, loop.locate)
            found.append((cell, [state, *_memory(loop, cell)]))
        except NearMiss as miss:
            reasons.append(miss)
        except (NoMatch, NotKnown):
            continue
    if reasons or not found:
        raise reasons[0] if reasons else NearMiss("no state is updated as in a GRU, LSTM or RNN")
    order = {value: position for position, node in enumerate(loop.body) for value in node.outputs}
    return sorted(found, key=lambda pair: order[pair[0].step.result])


def _memory(loop: Iterations, cell: Cell) -> list[Carried]:
    if cell.step.memory is None:
        return []
    before = whole_source(cell.step.carried)
    found = [s for s in loop.carried if (s.variable, core(s.updated)) == (before, cell.step.memory)]
    require(found, "the LSTM's memory is not carried from one step to the next as it is")
    return found
