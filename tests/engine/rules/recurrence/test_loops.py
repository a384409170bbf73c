import numpy as np
import pytest

from foldry.runtime import open_session
from tests.engine.rules.recurrence.cells import GRU, feeds, looped, model
from tests.engine.support import rewritten, run, weight

STEP = GRU.format(t=0, n=1)


def fused(graph, samples=None):
    result = rewritten(graph, samples)
    assert (result.counts["GRU"], result.counts["Loop"]) == (1, 0), result.reasons("recurrence")
    return result


@pytest.mark.parametrize(
    "control",
    [
        {"trips": "k3"},
        {"trips": "k1"},
        {"start": '""'},
        {"trips": '""', "going": "Less (next, k4)"},
        {"trips": "k2", "going": "Greater (k4, next)"},
        {"going": "LessOrEqual (i, k1)"},
        # The condition is looked at only after the first iteration.
        {"going": "Less (next, k0)"},
    ],
)
def test_the_operator_runs_as_many_steps_as_the_loop(control):
    fused(looped(**control))


def test_a_condition_that_follows_the_length():
    graph = looped(dims="T, B", trips='""', start="nonempty", going="Less (next, length)")
    fused(graph, [feeds(1), feeds(6, 3)])


def test_a_trip_count_that_the_caller_gives():
    fused(looped(trips="given"), [feeds(5, given=n) for n in (1, 3, 5)])


@pytest.mark.parametrize("sample", [feeds(0), feeds(3, given=0), feeds(3, given=-2)])
def test_no_trips_leave_the_initial_state(sample):
    result = fused(looped(dims="T, B", trips="given"), [feeds(3, given=2)])
    last, steps = run(result.model, sample)
    np.testing.assert_array_equal(last, sample["h"])
    assert not steps.size


def test_counting_down_survives_the_runtimes_own_optimizations():
    cell = "left = Sub (length, next) frame = Gather (x, left)" + GRU.replace("(x{t},", "(frame,")
    graph, sample = looped(cell, dims="T, B", trips="length"), feeds(4)
    session = open_session(fused(graph).model.SerializeToString(), optimized=True)
    np.testing.assert_allclose(session.run(None, sample)[0], run(graph, sample)[0], atol=1e-5)


def test_an_empty_batch():
    fused(looped(dims="5, B"), [feeds(5, 0)])


@pytest.mark.parametrize("control", [{"trips": "k0"}, {"start": "no"}])
def test_a_loop_that_never_runs_gets_no_operator(control):
    assert "GRU" not in rewritten(looped(**control)).counts


def test_a_loop_that_stops_when_the_state_says_so_stays():
    cell = GRU + "top = ReduceMax <keepdims = 0> (h1)"
    result = rewritten(looped(cell, going="Less (top, one)"))
    assert "number of iterations" in result.reasons("recurrence.loop")


def test_a_loop_that_feeds_its_state_back_as_input_stays():
    cell = GRU.replace("a{n} = Gemm (x{t}", "e = Mul (x{t}, h{t}) a{n} = Gemm (e")
    assert "from the step before" in rewritten(looped(cell)).reasons("recurrence.loop")


def test_a_bias_for_each_item_of_the_batch_stays():
    assert "bias varies" in rewritten(looped(b=weight(2, 12))).reasons("recurrence.loop")


def test_a_carried_counter_and_a_buffer_that_is_spliced():
    graph = model(
        f"""g (float[5, 2, 4] x, float[2, 4] h) => (int32 count, float[5, 2, 4] all) {{
        count, last, all = Loop ("", yes, zero, h, empty) <body = step (
            int64 i, bool go, int32 t, float[2, 4] h0, float[5, 2, 4] buffer
        ) => (bool more, int32 next, float[2, 4] h1, float[5, 2, 4] filled) {{
            next = Add (t, unit)
            x0 = Gather (x, t)
            {STEP}
            wide = Cast <to = 7> (t)
            here = Unsqueeze (wide, axis0)
            beyond = Add (here, k1)
            before = Slice (buffer, axis0, here)
            after = Slice (buffer, beyond, end)
            row = Unsqueeze (h1, axis0)
            filled = Concat <axis = 0> (before, row, after)
            more = Less (next, five)
        }}>
    }}""",
        empty=np.zeros((5, 2, 4)),
        end=[2**62],
        **{name: np.int32(n) for name, n in (("zero", 0), ("unit", 1), ("five", 5))},
    )
    fused(graph)


@pytest.mark.parametrize("join", ["axis = 1, new_axis = 1", "axis = 0", "axis = -1"])
def test_sequences_in_and_out(join):
    dims = "?, ?, ?" if "new_axis" in join else "?, ?"
    text = f"""g (float[B, T, 4] x, float[B, 4] h) => (float[{dims}] all) {{
        frames = SplitToSequence <axis = 1, keepdims = 0> (x)
        length = SequenceLength (frames)
        none = SequenceEmpty ()
        last, list = Loop (length, yes, h, none) <body = step (
            int64 i, bool go, float[?, 4] h0, seq(float[?, 4]) earlier
        ) => (bool more, float[?, 4] h1, seq(float[?, 4]) longer) {{
            x0 = SequenceAt (frames, i)
            {STEP}
            longer = SequenceInsert (earlier, h1)
            more = Identity (go)
        }}>
        all = ConcatFromSequence <{join}> (list)
    }}"""
    assert "SplitToSequence" not in fused(model(text)).counts


def test_embedding_and_classifier_move_out_of_the_loop():
    text = f"""g (int64[T, B] tokens, float[B, 4] h) => (float[B, 4] last, float[T, B, 12] all) {{
        last, all = Scan (h, tokens) <num_scan_inputs = 1, body = step (
            float[?, 4] h0, int64[?] token
        ) => (float[?, 4] h1, float[?, 12] y) {{
            x0 = Gather (table, token)
            {STEP}
            scores = Gemm (h1, W, d)
            y = Softmax (scores)
        }}>
    }}"""
    assert "Scan" not in fused(model(text, table=weight(7, 4))).counts


def test_old_opsets_need_fixed_sizes():
    graphs = fixed, dynamic = looped(), looped(dims="5, B")
    for graph in graphs:
        graph.opset_import[0].version = 9
    fused(fixed)
    assert "use --opset" in rewritten(dynamic).reasons("recurrence.loop")


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_opsets(opset):
    cell = GRU.replace("<axis = 1>", "<axis = 1, num_outputs = 3>") if opset >= 18 else GRU
    graph = looped(cell, dims="5, B")
    graph.opset_import[0].version = opset
    fused(graph)


@pytest.mark.parametrize("passed_on", ["", "_again"])
def test_weights_and_inputs_that_are_carried_as_variables(passed_on):
    unchanged = {"frames": "float[?, ?, 4]", "kernel": "float[4, 12]", "limit": "int32"}
    copies = "\n".join(f"{name}_again = Identity ({name})" for name in unchanged)
    taken, given = (
        ", ".join(f"{kind} {name}{suffix}" for name, kind in unchanged.items())
        for suffix in ("", passed_on)
    )
    text = f"""g (float[B, T, 4] x, float[B, 4] h) => (float[B, 4] last, float[4, 12] same) {{
        dims = Shape (x)
        narrow = Cast <to = 6> (dims)
        length = Gather (narrow, k1)
        start = Less (zero, length)
        by_time = Transpose <perm = [1, 0, 2]> (x)
        count, last, rest, same, end = Loop (ever, start, zero, h, by_time, R, length) <
            body = step (int64 i, bool go, int32 t, float[?, 4] h0, {taken})
            => (bool more, int32 next, float[?, 4] h1, {given}) {{
                next = Add (t, unit)
                x0 = Gather (frames, t)
                {STEP.replace(", R,", ", kernel,")}
                {copies}
                below = Less (next, limit)
                more = And (below, go)
            }}>
    }}"""
    fused(model(text, ever=2**63 - 1, zero=np.int32(0), unit=np.int32(1)))
