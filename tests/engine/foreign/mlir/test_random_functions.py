"""Random chains of operators, rewritten with the final check off."""

import random

import numpy as np
import pytest

from .modules import Function, assert_same, optimized, vtensor, weight

BATCH = 3


def step(f, rng, x, dims):
    """One more operator on a tensor whose first extent, and only that, may be dynamic."""
    batch, *rest = dims
    axis, last, seed = rng.randrange(1, len(dims)), dims[-1], rng.randrange(99)
    size = f.op("aten.size.int", "!torch.int", x, 0)
    order = [0, *rng.sample(range(1, len(dims)), len(rest))]
    statistics = [np.abs(weight(dims[1], seed=seed + n)) + 0.5 for n in range(4)]

    def resized(extent):
        return [*dims[:axis], extent, *dims[axis + 1 :]]

    choices = [
        (rng.choice(["relu", "tanh", "neg", "sigmoid", "detach", "silu"]), dims, x),
        ("mul.Scalar", dims, x, rng.choice([1, 0.5, -2])),
        ("add.Tensor", dims, x, weight(last, seed=seed), rng.choice([1, 2])),
        ("div.Tensor", dims, x, np.full(rest, 2, np.float32)),
        ("clamp", dims, x, -1, rng.choice([None, 2])),
        ("permute", [dims[n] for n in order], x, order),
        ("view", [batch, *rest[::-1]], x, [size, *rest[::-1]]),
        ("flatten.using_ints", [batch, int(np.prod(rest))], x, 1, -1),
        ("unsqueeze", [*dims[:axis], 1, *dims[axis:]], x, axis),
        ("slice.Tensor", resized((dims[axis] + 1) // 2), x, axis, 0, 99999, 2),
        ("cat", resized(2 * dims[axis]), [x, x], axis),
        ("constant_pad_nd", [*dims[:-1], last + 1], x, [1, 0], 0.0),
        ("mean.dim", resized(1), x, [axis], True, None),
        ("softmax.int", dims, x, axis, None),
        ("linear", [*dims[:-1], 4], x, weight(4, last, seed=seed), weight(4)),
        ("batch_norm", dims, x, *statistics, False, 0.1, 1e-3, False),
        ("layer_norm", dims, x, [last], weight(last), weight(last, seed=seed), 0.1, False),
    ]
    name, dims, *operands = rng.choice(choices)
    return f.aten(name, dims, *operands), dims


@pytest.mark.parametrize("seed", range(8))
def test_results_match_in_torch_mlir(tmp_path, seed):
    rng, dims = random.Random(seed), ["?" if seed % 2 else BATCH, 4, 6]
    f, x = Function(vtensor(*dims)), "%arg0"
    for _ in range(10):
        x, dims = step(f, rng, x, dims)
    written = optimized(tmp_path, f.returning(x), decompose=seed % 4 > 1).to_text()
    assert_same(f.returning(x), written, weight(BATCH, 4, 6))
