"""The work of rewriting grows in step with the graph. Calls are counted, as times would vary."""

import cProfile

import pytest

import foldry
from tests.engine.rules.fold.cases import graph
from tests.engine.support import weight


def summed(count, step, start="", inputs="float[N,64] x", **given):
    """The sum of `m0`, `m1`, ..., which `step` computes from `{i}` and the `{j}` after it."""
    steps = ";".join(step.format(i=i, j=i + 1) for i in range(count))
    terms = ",".join(f"m{i}" for i in range(count))
    indices = {f"i{i}": i for i in range(count)} if "i{i}" in step else {}
    return graph(f"{start}; {steps}; y = Sum({terms})", inputs, "float[?,?]", **indices, **given)


def joined(count, part):
    parts = ";".join(f"h{i + 1} = Tanh(h{i}); p{i} = {part.format(i)}" for i in range(count))
    return f"h0 = Tanh(x); {parts}; c = Concat<axis = 0>({','.join(f'p{i}' for i in range(count))})"


GRAPHS = {
    "products with a running sum": lambda n: summed(
        n, "t{j} = Add(t{i}, one); m{i} = Mul(x, t{j})", "t0 = Relu(x)"
    ),
    "rows of one weight": lambda n: summed(
        n, "r{i} = Gather(w, i{i}); m{i} = Max(x, r{i})", w=weight(n, 64)
    ),
    "readers that differ in attributes": lambda n: summed(
        n, "m{i} = Slice<starts = [{i}], ends = [{j}]>(x)", inputs=f"float[{n},64] x", opset=9
    ),
    "slices of a Concat": lambda n: summed(
        n, "r{i} = Slice(c, [{i}], [{j}]); m{i} = Erf(r{i})", joined(n, "Abs(h{})"), "float[1,64] x"
    ),
    "layers of a stack": lambda n: summed(
        n, "r{i} = Gather(c, i{i}); m{i} = Erf(r{i})", joined(n, "Unsqueeze(h{}, [0])")
    ),
}


def calls(model):
    with cProfile.Profile() as profile:
        foldry.optimize(model, no_verify=True, no_benchmark=True)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)
def test_each_further_step_costs_the_same(build):
    calls(build(2))  # The first job imports the rules.
    small, medium, large = (calls(build(count)) for count in (40, 80, 120))
    assert large - medium < 1.05 * (medium - small)
