"""Finds the steps that follow one another in a graph."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import onnx_ir as ir

from foldry.graph.facts import NotKnown, operands
from foldry.graph.operators import ELEMENTWISE, PRODUCTS, RESHAPES
from foldry.graph.usage import is_read
from foldry.rewriting import NearMiss, NoMatch, expect, made_by
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.cell import Cell, cell_of, whole_source
from foldry.rules.recurrence.first_step import folded_state
from foldry.rules.recurrence.frames import frame_of
from foldry.rules.recurrence.matrices import ARITHMETIC, GATING, OPERATORS, SQUASHING, is_projected
from foldry.rules.recurrence.reading import Reader
from foldry.rules.recurrence.steps import Step, optional_step, step_at
from foldry.weights import Array

_ACTIVATING = SQUASHING | OPERATORS
_WITHIN_STEP = (
    ARITHMETIC | GATING | _ACTIVATING | PRODUCTS | RESHAPES | {"Concat", "Slice", "Split", "Where"}
)
_ENDING = ARITHMETIC | _ACTIVATING | {"Where"}
_MOST_VISITS = 256


def _downstream(state: ir.Value, graph: ir.Graph | None) -> Iterator[ir.Value]:
    """The values that could be the next state, nearest first."""
    pending, seen = deque([(state, False)]), {(state, False)}
    while pending and len(seen) < _MOST_VISITS:
        value, activated = pending.popleft()
        for node in _readers_in_step(value, activated, value is state):
            if node.graph is not graph:
                continue
            after = activated or node.op_type in _ACTIVATING
            for result in node.outputs:
                if (result, after) not in seen and is_read(result):
                    seen.add((result, after))
                    pending.append((result, after))
                    if after and node.op_type in _ENDING:
                        yield result


def _readers_in_step(value: ir.Value, activated: bool, is_start: bool) -> list[ir.Node]:
    """The readers of a value, but for those that belong to a later step."""
    blended = made_by(value, "Add", "Sub", "Sum", "Where")
    if not is_start and (activated or blended) and is_projected(value):
        return []
    readers = [n for n in value.consumers() if n.op_type in _WITHIN_STEP and not n.domain]
    return [node for node in readers if node.op_type in SQUASHING and not is_start] or readers


def _cells_after(
    reader: Reader, state: ir.Value, graph: ir.Graph | None, reasons: list[NearMiss]
) -> Iterator[Cell]:
    for value in _downstream(state, graph):
        if [node.op_type for node in value.consumers()] == ["Where"]:
            continue  # One of two spellings of the state, between which Where chooses.
        try:
            step = step_at(reader, value)
            yield cell_of(reader, step, state, frame_of)
        except NearMiss as miss:
            # Sums under a Relu are everywhere; only gates make a look-alike worth reporting.
            gated = any(len(monomial.gates) > 1 for monomial in reader.expand(value))
            if gated and is_projected(value):
                reasons.append(miss)
        except (NoMatch, NotKnown):
            continue


def _next(reader: Reader, cell: Cell, reasons: list[NearMiss]) -> Cell | None:
    result = cell.step.result
    for following in _cells_after(reader, result, result.graph, reasons):
        if _follows(following, cell):
            return following
        if following.step.op_type == cell.step.op_type != "RNN":
            reasons.append(NearMiss("the steps do not share their weights and their memory"))
    return None


def _follows(cell: Cell, before: Cell) -> bool:
    memory = before.step.memory
    return (memory is None or whole_source(cell.step.carried) is memory) and cell.same_as(before)


def chain_from(reader: Reader, state: ir.Value, graph: ir.Graph | None) -> list[Cell]:
    """Two or more steps from this state. Only a chain's start follows it, to take linear time."""
    reasons: list[NearMiss] = []
    for first in _cells_after(reader, state, graph, reasons):
        if _continues(reader, first):
            continue
        chain = [first]
        while following := _next(reader, chain[-1], reasons):
            chain.append(following)
        if len(chain) > 1 or folded_start(reader, first):
            return chain
    raise reasons[0] if reasons else NoMatch()


def _continues(reader: Reader, cell: Cell) -> bool:
    assert cell.state is not None
    before = optional_step(reader, cell.state)
    if before is None or before.result.graph is not cell.step.result.graph:
        return False
    for source in p.sources(*before.gates):
        with suppress(NoMatch, NotKnown):
            if isinstance(source, ir.Value) and _follows(
                cell, cell_of(reader, before, source, frame_of)
            ):
                return True
    return False


def folded_start(reader: Reader, cell: Cell) -> tuple[Cell, Array] | None:
    """The step before this one and its state, if that was a constant."""
    assert cell.state is not None
    with suppress(NoMatch, NotKnown):
        first = cell_of(reader, step_at(reader, cell.state), None, frame_of)
        memory = first.step.memory
        expect(first.step.result.graph is cell.step.result.graph)
        expect(memory is None or whole_source(cell.step.carried) is memory)
        expect(whole_source(first.step.carried) or not p.sources(first.step.carried))
        return first, folded_state(first, cell)
    return None


def nodes_of(step: Step) -> set[ir.Node]:
    """The nodes between what a step reads and its result."""
    read = p.sources(*step.gates, step.carried, step.reset_part)
    found: set[ir.Node] = set()
    pending = [step.result]
    while pending:
        node = made_by(value := pending.pop(), *_WITHIN_STEP, *ELEMENTWISE)
        if node is not None and node not in found and value not in read:
            found.add(node)
            pending += operands(node)
    return found
