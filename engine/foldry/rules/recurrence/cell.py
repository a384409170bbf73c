"""Separates a step into what it reads and the weights that it applies."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import Shape, dtype, product, shape, static
from foldry.rewriting import NearMiss, expect, require
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.frames import Frame
from foldry.rules.recurrence.matrices import rows, width
from foldry.rules.recurrence.polynomial import Polynomial, Source, Term
from foldry.rules.recurrence.reading import Reader
from foldry.rules.recurrence.steps import Step
from foldry.weights import Array

Locate = Callable[[ir.Value], Frame | None]
_UNWEIGHTED = "a gate adds something that is not the input or the state times constant weights"


def dims_of(source: Source) -> Shape:
    return source.own_dims if isinstance(source, Frame) else shape(source)


def whole_source(linear: Polynomial) -> ir.Value | None:
    """The value that the polynomial is, if it is nothing more."""
    match p.sources(linear):
        case [ir.Value() as value] if linear == p.of_term(Term(value, span=range(width(value)))):
            return value
    return None


@dataclass(frozen=True)
class Weights:
    """As the operators take them, but with a column for each unit of each gate."""

    input: Array
    recurrent: Array
    bias: Array
    """A row for each item of the batch, or one for all."""
    recurrent_bias: Array


@dataclass(frozen=True, eq=False)
class Cell:
    step: Step
    gates: tuple[Polynomial, ...]
    """The step's gates, with projections that were made for all steps at once put back."""
    state: ir.Value | None
    """None where the state was a constant, whose products have been folded."""
    inputs: tuple[Source, ...]

    @property
    def size(self) -> int:
        return width(self.step.result)

    @property
    def equations(self) -> Hashable:
        widths = tuple(dims_of(source)[-1] for source in self.inputs)
        step = self.step
        return step.op_type, step.activations, step.linear_before_reset, self.size, widths

    def same_as(self, other: "Cell") -> bool:
        if self.equations != other.equations:
            return False
        if self._description == other._description:
            return True
        pairs = zip(vars(self.weights).values(), vars(other.weights).values(), strict=True)
        return all(np.array_equal(own, theirs) for own, theirs in pairs)

    @cached_property
    def _description(self) -> Hashable:
        roles = {source: role for role, source in enumerate((None, self.state, *self.inputs))}
        return tuple(
            frozenset((roles[term.source], term.matrix, factor) for _, term, factor in linear)
            for linear in (*self.gates, self.step.reset_part)
        )

    @cached_property
    def weights(self) -> Weights:
        # Of the recurrent biases, only the one inside a GRU's reset gate is not the same as a bias.
        inner: list[Polynomial] = [() for _ in self.gates]
        inner[-1] = self.step.reset_part
        recurrent = [a + b for a, b in zip(self.gates, inner, strict=True)]

        def gathered(linears: list[Polynomial], source: Source | None) -> Array:
            blocks = [coefficients(linear, source, self.size) for linear in linears]
            return np.hstack(np.broadcast_arrays(*blocks))

        return Weights(
            np.vstack([gathered([*self.gates], source) for source in self.inputs]),
            np.zeros(0) if self.state is None else gathered(recurrent, self.state),
            gathered([*self.gates], None),
            gathered(inner, None),
        )


def coefficients(linear: Polynomial, source: Source | None, size: int) -> Array:
    """The matrix that multiplies the source; for None, the constant rows, once if all are alike."""
    total = np.zeros((1, size), np.float32)
    for _, term, factor in linear:
        if term.source == source:
            total = total + np.float32(factor) * (term.matrix.array() if term.matrix else 1)
    total = total.astype(np.float32, copy=False)
    return total[:1] if source is None and (total == total[:1]).all() else total


def cell_of(reader: Reader, step: Step, state: ir.Value | None, locate: Locate) -> Cell:
    """The step as a function of this state, and of whatever else it reads."""
    if state is not None:
        expect(state in p.sources(*step.gates, step.reset_part))
        expect(width(state) == width(step.result))
    gates = tuple(_unhoisted(reader, linear, locate) for linear in step.gates)
    inputs = tuple(source for source in p.sources(*gates) if source is not state)
    expect(inputs)
    own = [] if state is None else [state]
    stateful = gates
    if step.op_type == "GRU":
        require(
            p.sources(step.carried) == own, "the update gate keeps something else than the state"
        )
        require(
            state is None or whole_source(step.carried), "the state is scaled before it is kept"
        )
        require(
            p.sources(step.reset_part) == own and state not in p.sources(gates[-1]),
            "the reset gate does not act on the state's share of the candidate alone",
        )
        require(all(m.term.span is None for m in step.reset_part), _UNWEIGHTED)
        stateful = (*gates[:-1], step.reset_part)
    # A block of zero weights would turn an infinity that a gate never saw into NaN.
    require(
        all({*inputs} <= {*p.sources(linear)} for linear in gates)
        and all({*own} <= {*p.sources(linear)} for linear in stateful),
        "not every gate reads both the input and the state",
    )
    read = [*own, *inputs, *p.sources(step.carried)]
    require(
        all(product(dims_of(source)[:-1]) == rows(step.result) for source in read),
        "the input and the state may have different batch sizes",
    )
    require(
        dtype(step.result) == ir.DataType.FLOAT,
        f"ONNX Runtime computes {step.op_type} only in float32",
    )
    expect(all(static(dims_of(source)[-1]) for source in inputs))
    return Cell(step, gates, state, inputs)


def _unhoisted(reader: Reader, linear: Polynomial, locate: Locate) -> Polynomial:
    """Replace each frame of a projected sequence by the projection of a frame."""
    parts: list[Polynomial] = []
    for monomial in linear:
        source, _, span = monomial.term
        if span is None:
            parts.append((monomial,))
            continue
        frame = locate(source) if isinstance(source, ir.Value) else None
        if frame is None or source is None or frame.own_dims[-1:] != dims_of(source)[-1:]:
            raise NearMiss(_UNWEIGHTED)
        require(frame.axis < len(frame.dims) - 1, _UNWEIGHTED)
        projection = p.columns(reader.expand(frame.sequence), span)
        require(p.is_linear(projection), _UNWEIGHTED)
        for _, term, factor in projection:
            require(term.span is None, _UNWEIGHTED)
            if isinstance(whole := term.source, ir.Value):
                require(rows(whole) == rows(frame.sequence), _UNWEIGHTED)
                dims = (*frame.dims[:-1], width(whole))
                term = term._replace(source=frame._replace(sequence=whole, dims=dims))
            elif term.matrix is not None:
                term = Term(matrix=term.matrix.apply(_one_row))
            parts.append(p.of_term(term, factor * monomial.coefficient))
    return p.total(*parts)


def _one_row(bias: Array) -> Array:
    require((bias == bias[:1]).all(), "the bias varies from step to step")
    return bias[:1]
