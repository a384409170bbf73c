import numpy as np
import pytest

from foldry import formats
from tests.engine.support import parse, weight

# The sine of a large number turns the last digit of its argument into the third of its result.
AMPLIFIER = "g (float[n, 64] x) => (float[n, 64] y) { %s  big = Mul(h, gain)  %s }"
A, B = weight(64, 64, seed=1) / 8, weight(64, 64, seed=2) / 8


def apart(gain):
    lines = "t = MatMul(x, a)  h = MatMul(t, b)", "y = Sin(big)"
    return parse(AMPLIFIER % lines, a=A, b=B, gain=gain)


def joined(gain, factor=1.0, last="y = Sin(big)"):
    return parse(AMPLIFIER % ("h = MatMul(x, c)", last), c=A @ B * factor, gain=gain, bit=1e-3)


def test_a_correct_rewrite_passes_where_the_model_amplifies_rounding(checker):
    check = checker(apart(1000.0))
    assert check.mismatch(formats.read(joined(1000.0)).model) is None
    assert check.report().verdict == "verified-in-regions"
    assert "amplifies rounding" in check.report().summary


def test_a_fault_smaller_than_the_amplified_rounding_is_still_caught(mismatch):
    found = mismatch(apart(1000.0), joined(1000.0, last="s = Sin(big)  y = Add(s, bit)"))
    assert "the rewritten value 'y'" in found


def test_a_region_that_cancels_on_one_sample_has_the_magnitude_of_the_others(checker):
    def centred(lines):
        # A batch of one is its own mean.
        text = AMPLIFIER % (f"m = ReduceMean<axes = [0]>(x)  {lines}", "y = Sin(big)")
        return parse(text, a=A, b=B, c=A @ B, gain=1000.0)

    original = centred("d = Sub(x, m)  t = MatMul(d, a)  h = MatMul(t, b)")
    candidate = centred("u = MatMul(x, c)  v = MatMul(m, a)  w = MatMul(v, b)  h = Sub(u, w)")

    assert checker(original).mismatch(formats.read(candidate).model) is None


@pytest.mark.parametrize(("factor", "passes"), [(1.0, True), (1.001, False)])
def test_a_region_ends_where_a_lifted_value_is_squeezed(checker, factor, passes):
    text = "g (float[n, 64] x) => (float[n, 64] y) { %s }"
    flat = "t = MatMul(x, a)  h = MatMul(t, b)  big = Mul(h, gain)  s = Sin(big)  y = Add(s, h)"
    original = parse(text % flat, a=A, b=B, gain=1000.0)
    lifted = """x3 = Unsqueeze(x, axes)  h3 = MatMul(x3, c)  big3 = Mul(h3, gain)  s3 = Sin(big3)
        s = Squeeze(s3, axes)  h = Squeeze(h3, axes)  y = Add(s, h)"""
    candidate = parse(text % lifted, c=A @ B * np.float32(factor), gain=1000.0, axes=[0])

    assert (checker(original).mismatch(formats.read(candidate).model) is None) == passes


@pytest.mark.parametrize(
    ("early", "late", "passes"), [(1, 1, True), (1.0002, 1.0002, False), (1, 1.00001, False)]
)
def test_a_region_that_holds_the_amplifier_is_checked_in_two_steps(checker, early, late, passes):
    text = "g (float[n, 64] x) => (float[n, 64] y) { p = MatMul(x, c) q = Mul(p, k) y = Sin(q) }"
    whole = formats.read(parse(text, c=A @ B * np.float32(late), k=1000.0)).model
    halfway = formats.read(joined(1000.0, np.float32(early))).model
    check = checker(apart(1000.0))

    assert check.mismatch(whole)
    assert (check.mismatch(whole, lambda: halfway) is None) == passes


def test_a_steady_model_is_held_to_the_tolerance_end_to_end(mismatch):
    # The region is within tolerance, but what the sine makes of it is not, nor is it rounding.
    assert "output 'y'" in mismatch(apart(2.0), joined(2.0, np.float32(1.00009)))
