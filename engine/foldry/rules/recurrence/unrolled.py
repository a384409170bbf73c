"""Recurrences that are written out step after step."""

import onnx_ir as ir

from foldry.graph.facts import NotKnown, is_constant, operand, operands, shape
from foldry.graph.operators import PRODUCTS, captures
from foldry.rewriting import Builder, NearMiss, NoMatch, expect, made_by, require, rule
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.cell import Cell, coefficients, dims_of, whole_source
from foldry.rules.recurrence.chains import chain_from, folded_start, nodes_of
from foldry.rules.recurrence.frames import Frame, frame_of, run_of, time_major
from foldry.rules.recurrence.matrices import GATING, OPERATORS, SQUASHING, core, rows, width
from foldry.rules.recurrence.reading import Reader
from foldry.rules.recurrence.single_steps import INITIAL_STATE
from foldry.rules.recurrence.steps import Step
from foldry.rules.recurrence.writing import recur
from foldry.weights import Array


@rule("recurrence.unrolled", PRODUCTS | OPERATORS)
def unrolled(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """A chain of GRU, LSTM or RNN steps with the same weights becomes one operator."""
    expect(is_constant(operand(node, 1)))
    left = core(operand(node, INITIAL_STATE if node.op_type in OPERATORS else 0))
    joined = made_by(left, "Concat")
    reader, refusal = Reader(), NoMatch()
    for state in map(core, operands(joined)[:4]) if joined else [left]:
        try:
            return _replace(g, reader, chain_from(reader, state, node.graph))
        except NearMiss as miss:
            refusal = miss
        except (NoMatch, NotKnown):
            continue
    raise refusal


def _replace(g: Builder, reader: Reader, chain: list[Cell]) -> dict[ir.Value, ir.Value]:
    cell = chain[0]
    start = folded_start(reader, cell)
    chain = _independent([start[0], *chain] if start else chain)
    first, last = chain[0].step, chain[-1].step
    needed, states = _read_elsewhere(chain), [other.step.result for other in chain]
    require(
        needed.isdisjoint(other.step.memory for other in chain[:-1]),
        "the memory of every step is needed, and LSTM gives only the last",
    )
    require(
        not any(made_by(value, *GATING, *SQUASHING) for value in needed - {*states}),
        "a gate is needed elsewhere",
    )
    require(
        all(rows(other.step.result) == rows(last.result) for other in chain),
        "the batch size changes from step to step",
    )
    initial = [_batched(g, start[1], last) if start else cell.state]
    if first.memory is not None:
        memory = whole_source(first.carried)
        require(memory or not p.sources(first.carried), "the first memory is scaled")
        initial.append(memory or _batched(g, coefficients(first.carried, None, cell.size), last))
    columns = zip(*(other.inputs for other in chain), strict=True)
    inputs = [_stacked(g, column) for column in columns]
    results = recur(g, cell, len(chain), inputs, [value for value in initial if value])
    finals = dict(zip((last.result, last.memory), results.finals, strict=False))
    # Where earlier steps are needed, the last is taken with them, so that they stay together.
    if needed - {last.result, last.memory}:
        finals |= {
            state: g.op("Gather", results.steps, t, axis=0) for t, state in enumerate(states)
        }
    return {old: g.reshape(new, shape(old)) for old, new in finals.items() if old is not None}


def _independent(chain: list[Cell]) -> list[Cell]:
    """The steps up to the first whose input depends on an earlier one, as a decoder's does."""
    own = {value for cell in chain for value in (cell.step.result, cell.step.memory)}
    seen: set[ir.Value] = set()
    for position, cell in enumerate(chain):
        pending = [s.sequence if isinstance(s, Frame) else s for s in cell.inputs]
        while pending:
            if (value := pending.pop()) in own:
                require(position > 1, "each step's input is computed from the state before it")
                return chain[:position]
            if value not in seen and (node := value.producer()) is not None:
                seen.add(value)
                pending += [*operands(node), *captures(node)]
    return chain


def _read_elsewhere(chain: list[Cell]) -> set[ir.Value]:
    """The values of the steps that anything but the steps needs."""
    inside = {node for cell in chain for node in nodes_of(cell.step)}
    return {
        core(value)
        for node in inside
        for value in node.outputs
        if value.is_graph_output()
        or any(user not in inside and user.op_type != "Shape" for user in value.consumers())
    }


def _batched(g: Builder, state: Array, step: Step) -> ir.Value:
    return g.op("Expand", g.constant(state), [rows(step.result), width(step.result)])


def _stacked(g: Builder, sources: tuple[p.Source, ...]) -> ir.Value:
    frames = [source if isinstance(source, Frame) else frame_of(source) for source in sources]
    if all(frames) and (run := run_of(g, [frame for frame in frames if frame])) is not None:
        return run
    dims = [1, *dims_of(sources[0])]
    parts = [
        g.op("Gather", time_major(g, s), [s.position], axis=0) if isinstance(s, Frame) else s
        for s in sources
    ]
    return g.op("Concat", *(g.reshape(part, dims) for part in parts), axis=0)
