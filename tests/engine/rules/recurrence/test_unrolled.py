import numpy as np
import pytest

from tests.engine.rules.recurrence.cells import GRU, LSTM, model, unrolled
from tests.engine.support import random_feeds, rewritten, weight


def test_a_long_chain_leaves_nothing_but_the_operator():
    result = rewritten(unrolled(length=200, h0=np.zeros((2, 4))))
    assert result.ops[0] == "GRU"
    assert len(result.ops) == 2


@pytest.mark.parametrize(("cell", "kind"), [(GRU, "GRU"), (LSTM, "LSTM")])
def test_a_folded_state_that_differs_across_the_batch_is_recovered(cell, kind):
    result = rewritten(unrolled(cell, h0=weight(2, 4), c0=weight(2, 4, seed=9)))
    assert result.counts[kind] == 1
    assert "Sigmoid" not in result.counts


def test_a_first_step_with_other_weights_stays_in_front():
    def change(text):
        return text.replace("Gemm (h0, R, d)", "Gemm (h0, W, d)")

    result = rewritten(unrolled(change=change, h0=weight(2, 4)))
    assert (result.counts["GRU"], result.counts["Tanh"]) == (1, 1)


def test_frames_in_any_order_and_from_anywhere_are_stacked():
    def change(text):
        return text.replace("Gather (x, k2)", "Neg (x0)")

    assert "Sigmoid" not in rewritten(unrolled(change=change)).counts


def test_a_step_in_the_middle_can_be_read():
    assert "Sigmoid" not in rewritten(unrolled(outputs=", float[2, 4] h2")).counts


def test_steps_that_are_joined_again_are_not_taken_apart():
    def change(text):
        return text.removesuffix("}") + "all = Concat <axis = 1> (h1, h2, h3, h4) }"

    result = rewritten(unrolled(outputs=", float[2, 16] all", change=change))
    assert "Concat" not in result.counts


def test_operators_that_run_one_step_each_are_merged():
    steps = "".join(
        f"x{t} = Slice (x, from{t}, from{t + 1}) y{t}, h{t + 1}, c{t + 1} ="
        f' LSTM <hidden_size = 4> (x{t}, U, V, B, "", h{t}, c{t})\n'
        for t in range(3)
    )
    graph = model(
        f"""g (float[3, 2, 5] x, float[1, 2, 4] h0, float[1, 2, 4] c0)
        => (float[3, 1, 2, 4] y, float[1, 2, 4] c3) {{
            {steps}
            y = Concat <axis = 0> (y0, y1, y2)
        }}""",
        U=weight(1, 16, 5),
        V=weight(1, 16, 4),
        B=weight(1, 32),
        **{f"from{t}": [t] for t in range(4)},
    )
    assert rewritten(graph).counts["LSTM"] == 1


def test_infinities_saturate_the_gates_as_before():
    graph = unrolled()
    given = random_feeds(graph, 0)
    given["x"][1, :, 2] = -np.inf, np.inf
    assert rewritten(graph, [given]).counts["GRU"] == 1


@pytest.mark.parametrize(
    ("cell", "old", "new", "reason"),
    [
        # The state is not blended: both shares grow with the gate.
        (GRU, "Sub (one, z{n})", "Add (one, z{n})", "do not add up to one"),
        # A minimal gated unit has no reset gate.
        (GRU, "Mul (r{n}, hn{n})", "Identity (hn{n})", "no reset gate"),
        # The operator cannot reset the input's share.
        (GRU, "Mul (r{n}, hn{n})", "Mul (r{n}, xz{n})", "the reset gate does not act"),
        # The operator has one activation for both gates.
        (GRU, "Sigmoid (pr{n})", "HardSigmoid (pr{n})", "activations differ"),
        # A decoder's inputs do not exist before it has run.
        (GRU, "a{n} = Gemm (x{t}", "e{n} = Abs (h{t}) a{n} = Gemm (e{n}", "from the state before"),
        # A peephole makes the output gate depend on the memory.
        (LSTM, "o{n} = Sigmoid (po{n})", "q{n} = Add (po{n}, c{t}) o{n} = Sigmoid (q{n})", "adds"),
    ],
)
def test_look_alikes_stay(cell, old, new, reason):
    result = rewritten(unrolled(cell.replace(old, new)))
    assert not {"GRU", "LSTM", "RNN"} & {*result.counts}
    assert reason in result.reasons("recurrence")


def test_layers_with_weights_of_their_own_are_no_recurrence():
    own = {f"R{n}": weight(4, 12, seed=10 + n) for n in range(1, 4)}
    result = rewritten(unrolled(GRU.replace(", R,", ", R{n},"), 3, R4=weight(4, 12), **own))
    assert "do not share their weights" in result.reasons("recurrence")


@pytest.mark.parametrize(
    ("cell", "output", "reason"), [(GRU, "z3", "gate is needed"), (LSTM, "c2", "memory of every")]
)
def test_what_the_operator_does_not_give_keeps_the_steps(cell, output, reason):
    result = rewritten(unrolled(cell, outputs=f", float[2, 4] {output}"))
    assert reason in result.reasons("recurrence")
