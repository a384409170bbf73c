import numpy as np
import pytest

from tests.engine.rules.recurrence.cells import GRU, model, unrolled
from tests.engine.support import parse, rewritten, weight

HEAD = "e{n} = Gemm (h{n}, W, b) p{n} = Softmax (e{n}) q{n} = Concat <axis = 1> (p{n}, h{n})\n"


def joined(cell, old="", new=""):
    def change(text):
        return text.replace(old, new).removesuffix("}") + "all = Concat <axis = 0> (q1, q2, q3) }"

    return rewritten(unrolled(cell, 3, ", float[6, 16] all", change))


def test_a_head_on_every_step_runs_once():
    counts = joined(GRU + HEAD).counts
    assert counts["GRU"] == counts["Gemm"] + counts["MatMul"] == counts["Softmax"] == 1


def test_a_head_that_differs_between_steps_stays():
    counts = joined(GRU + HEAD, "Softmax (e2)", "Softmax <axis = 0> (e2)").counts
    assert (counts["GRU"], counts["Softmax"]) == (1, 3)


# Where a row is written twice, another keeps what the buffer held.
@pytest.mark.parametrize(("second", "scatters"), [(0, 0), (1, 2)])
def test_a_buffer_becomes_a_concat_only_if_it_is_filled(second, scatters):
    text = """g (float[2, 3] buffer, float[1, 3] u, float[1, 3] v) => (float[2, 3] y) {
        half = ScatterND (buffer, first, u)
        y = ScatterND (half, second, v)
    }"""
    result = rewritten(model(text, first=[[1]], second=np.array([[second]])))
    assert result.counts["ScatterND"] == scatters


def test_a_buffer_of_no_rows_stays():
    text = """g (float[0, 3] buffer, int64[0, 1] at, float[0, 3] u) => (float[0, 3] y) {
        y = ScatterND (buffer, at, u)
    }"""
    assert rewritten(text).ops == ["ScatterND"]


# Pieces of two are not frames.
@pytest.mark.parametrize(("size", "listed"), [(1, False), (2, True)])
def test_a_list_of_frames_is_indexed_directly(size, listed):
    text = """g (float[3, 4] x, int64 i) => (float[3, ?] y, int64 n) {
        pieces = SplitToSequence <axis = 1, keepdims = 1> (x, size)
        y = SequenceAt (pieces, i)
        n = SequenceLength (pieces)
    }"""
    samples = [{"x": weight(3, 4), "i": np.array(i)} for i in (0, -1)]
    assert ("SequenceAt" in rewritten(model(text, size=size), samples).counts) == listed


def test_a_result_that_no_step_changes_is_still_handed_out_for_each():
    model = parse(
        """g (float[T, 1, 4] x, float[1, 4] h, float[2] k) => (float[1, 4] y, float[T, 2] each) {
            y, each = Scan (h, x) <num_scan_inputs = 1, body = step (
                float[1, 4] state, float[1, 4] frame) => (float[1, 4] next, float[2] same) {
                a = MatMul(frame, w)  b = MatMul(state, r)  c = Add(a, b)  next = Tanh(c)
                same = Neg(k)
            }>
        }""",
        w=weight(4, 4, seed=1),
        r=weight(4, 4, seed=2),
    )
    assert rewritten(model).counts["RNN"] == 1


def test_frames_of_size_one_lose_their_axis_as_in_the_runtime():
    text = """g (float[3, 4] x, int64 i) => (float[?] y) {
        pieces = SplitToSequence <axis = 1, keepdims = 0> (x, size)
        frame = SequenceAt (pieces, i)  dims = Shape (frame)  y = Cast <to = 1> (dims)
    }"""
    assert (
        "SequenceAt"
        not in rewritten(model(text, size=1), [{"x": weight(3, 4), "i": np.array(1)}]).ops
    )


@pytest.mark.parametrize(("bound", "fused"), [("zero", 1), ("low", 0)])
def test_a_clip_is_done_for_all_steps_only_if_they_share_its_bounds(bound, fused):
    text = f"""g (float[5, 1, 4] x, float[5] lows, float[1, 4] h) => (float[5, 1, 4] y) {{
        last, y = Scan (h, x, lows) <num_scan_inputs = 2, body = step (
            float[1, 4] state, float[1, 4] frame, float low) => (float[1, 4] next, float[1, 4] z) {{
            a = MatMul(frame, w)  b = MatMul(state, r)  c = Add(a, b)  next = Tanh(c)
            z = Clip(next, {bound})
        }}>
    }}"""
    model = parse(text, w=weight(4, 4, seed=1), r=weight(4, 4, seed=2), zero=0.0)
    assert rewritten(model).counts["RNN"] == fused


def test_steps_with_bounds_of_their_own_are_clipped_apart():
    text = """g (float[2, 1, 4] x) => (float[2] y) {
        steps = RNN <hidden_size = 1> (x, w, r)  line = Reshape(steps, flat)
        a, b = Split(line)  minus_a = Neg(a)  minus_b = Neg(b)
        c = Clip(a, minus_a)  d = Clip(b, minus_b)  y = Concat <axis = 0> (c, d)
    }"""
    model = parse(text, w=weight(1, 1, 4), r=weight(1, 1, 1), flat=[-1])
    assert rewritten(model).counts["Clip"] == 2
