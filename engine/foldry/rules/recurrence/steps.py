"""Recognizes the equations of a GRU, an LSTM or a plain RNN in the polynomial of a new state."""

from contextlib import suppress
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import NotKnown
from foldry.rewriting import NearMiss, NoMatch, expect, require
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.matrices import GATING, SQUASHING, core, width
from foldry.rules.recurrence.polynomial import NO_GATES, ONE, Activation, Gate, Polynomial
from foldry.rules.recurrence.reading import Reader

_UNIT, _ZERO = p.of_term(ONE), p.of_term(ONE, 0)
_NOT_LINEAR = "a gate is not an activation of a linear function of the input and the state"


class Step(NamedTuple):
    op_type: str
    activations: tuple[Activation, ...]
    result: ir.Value
    gates: tuple[Polynomial, ...]
    """The linear argument of each activation, in the operator's order."""
    carried: Polynomial = ()
    """What the gates let through from the step before: a GRU's state, an LSTM's memory."""
    memory: ir.Value | None = None
    """An LSTM's new memory."""
    reset_part: Polynomial = ()
    """The part of a GRU's candidate on which the reset gate acts."""
    linear_before_reset: bool = False


def step_at(reader: Reader, value: ir.Value) -> Step:
    """The step that computes this state."""
    value = core(value)
    groups = p.by_gates(reader.expand(value))
    gates = frozenset[Gate]().union(*groups)
    squashed = [gate for gate in gates if gate.activation.name in SQUASHING]
    expect(len(squashed) == 1 and len(gates) <= 2)
    [candidate] = squashed
    if len(gates) == 1:
        expect(groups == {gates: _UNIT} and p.is_linear(candidate.argument))
        return Step("RNN", (candidate.activation,), value, (candidate.argument,))
    [gate] = gates - {candidate}
    if groups == {gates: _UNIT} and any(len(m.gates) == 2 for m in candidate.argument):
        return _lstm(reader, value, gate, candidate)
    return _gru(reader, value, gate, candidate)


def optional_step(reader: Reader, value: ir.Value) -> Step | None:
    with suppress(NoMatch, NotKnown):
        return step_at(reader, value)
    return None


def _linear(*gates: Gate) -> tuple[Polynomial, ...]:
    require(all(p.is_linear(gate.argument) for gate in gates), _NOT_LINEAR)
    return tuple(gate.argument for gate in gates)


def _common_activation(*gates: Gate) -> Activation:
    require(len({gate.activation for gate in gates}) == 1, "the gates' activations differ")
    return gates[0].activation


def _lstm(reader: Reader, value: ir.Value, output: Gate, squashed: Gate) -> Step:
    """h = o * tanh(c), where c = f * memory + i * tanh(...)."""
    groups = p.by_gates(squashed.argument)
    reason = "the memory is not forget * memory + input * candidate"
    require(sorted(map(len, groups)) == [1, 2], reason)
    kept, written = sorted(groups, key=len)
    [forget] = kept
    admit, candidate = sorted(written, key=lambda gate: gate.activation.name in SQUASHING)
    require(groups[written] == _UNIT and candidate.activation.name in SQUASHING, reason)
    require(squashed in reader.origins, reason)
    activations = _common_activation(output, admit, forget), candidate.activation
    return Step(
        "LSTM",
        (*activations, squashed.activation),
        value,
        _linear(admit, output, forget, candidate),
        groups[kept],
        reader.origins[squashed],
    )


def _gru(reader: Reader, value: ir.Value, update: Gate, candidate: Gate) -> Step:
    """h = (1 - z) * tanh(...) + z * state, or with the roles of z and 1 - z swapped."""
    z, n, polynomial = p.of_gate(update), p.of_gate(candidate), reader.expand(value)
    groups = p.by_gates(polynomial)
    expect(frozenset([update, candidate]) in groups)
    swapped = groups[frozenset([update, candidate])] == _UNIT
    # Adding a state of zeros leaves no trace once it is folded.
    state = p.scaled(groups.get(frozenset([update]), _ZERO), -1 if swapped else 1)
    rest = p.total(_UNIT, p.scaled(z, -1))
    kept, replaced = (rest, z) if swapped else (z, rest)
    difference = p.total(p.times(kept, state), p.times(replaced, n), p.scaled(polynomial, -1))
    terms = {ONE, *(monomial.term for monomial in state)}
    require(
        all(not monomial.coefficient and monomial.term in terms for monomial in difference),
        "the shares of the old state and of the candidate do not add up to one",
    )
    reset, outer, inner, linear_before_reset = _candidate(reader, candidate, state, width(value))
    activation = _common_activation(update, reset)
    update_argument, reset_argument = _linear(update, reset)
    if swapped:
        require(activation.parameters[1:] in ((), (0.5,)), "the update gate is not symmetric")
        update_argument = p.scaled(update_argument, -1)
    return Step(
        "GRU",
        (activation, candidate.activation),
        value,
        (update_argument, reset_argument, outer),
        state,
        reset_part=inner,
        linear_before_reset=linear_before_reset,
    )


def _candidate(
    reader: Reader, candidate: Gate, state: Polynomial, size: int
) -> tuple[Gate, Polynomial, Polynomial, bool]:
    """The reset gate, the parts outside and inside it, and whether it acts after the product."""
    groups = p.by_gates(candidate.argument)
    outer = groups.pop(NO_GATES, ())
    if groups:
        [(gates, inner), *others] = groups.items()
        require(len(gates) == 1 and not others, _NOT_LINEAR)
        return next(iter(gates)), outer, inner, True
    for monomial in outer:
        source, matrix, _ = monomial.term
        if not isinstance(source, ir.Value) or matrix is None:
            continue
        match list(p.by_gates(reader.expand(source)).items()):
            case [(gates, factor)] if len(gates) == 1 and factor == state:
                [reset] = gates
                expect(reset.activation.name in GATING)
                inner = p.scaled(p.projected(state, matrix, size), monomial.coefficient)
                return reset, tuple(m for m in outer if m != monomial), inner, False
    expect(p.sources(state))
    raise NearMiss("no reset gate acts on the state in the candidate")
