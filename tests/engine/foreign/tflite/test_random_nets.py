"""Seeded chains of layers and layout changes, rewritten with the final check off."""

import random

import numpy as np
import pytest

from tests.engine.foreign.tflite.nets import Net, optimized, rewritten


def grow(n, pick, x, dims, earlier):
    """One more operator on a tensor with these dimensions behind its batch."""
    height, width, depth = dims
    match pick.randrange(12):
        case 0 | 1:
            size, stride, count = pick.choice([1, 3]), pick.choice([1, 2]), pick.choice([1, 4])
            y = n.conv(x, count, size, size, depth, stride=stride)
            return y, [-(-height // stride), -(-width // stride), count]
        case 2:
            return n.op(pick.choice(["RELU", "RELU6", "TANH", "NEG", "SQUARE"]), x), dims
        case 3 | 4:
            other = n.weights(*pick.choice([(), (depth,), (width, 1), (1, *dims)]))
            kind = pick.choice(["ADD", "MUL", "SUB", "MAXIMUM"])
            return n.op(kind, *pick.sample([x, other], 2)), dims
        case 5:
            other = pick.choice([y for y, own in earlier if own == dims])
            return n.op(pick.choice(["ADD", "MUL", "SUB"]), x, other), dims
        case 6:
            perm = pick.sample([1, 2, 3], 3)
            return n.op("TRANSPOSE", x, [0, *perm]), [dims[axis - 1] for axis in perm]
        case 7:
            dims = pick.sample(dims, 3)
            return n.op("RESHAPE", x, [-1, *dims]), dims
        case 8:
            y = n.op("PAD", x, [[0, 0], [1, 1], [0, 2], [0, 0]])
            return y, [height + 2, width + 2, depth]
        case 9:
            y = n.op("SLICE", x, [0, height // 2, 0, 0], [-1, 1, -1, -1])
            return y, [1, width, depth]
        case 10:
            y = n.op("FULLY_CONNECTED", x, n.weights(3, depth), -1, keepNumDims=True)
            return y, [height, width, 3]
    return n.op("MEAN", x, [2], options="Reducer", keepDims=True), [height, 1, depth]


@pytest.mark.parametrize("seed", range(25))
def test_a_random_net_computes_the_same(seed, tmp_path):
    n, pick = Net(), random.Random(seed)
    n.random = np.random.default_rng(seed)
    made = [(n.input(pick.choice([1, 2, -1]), 6, 5, 3), [6, 5, 3])]
    for _ in range(12):
        made.append(grow(n, pick, *made[-1], made))
    content = n.finish(made[-1][0], *[y for y, _ in made[1:-1] if pick.random() < 0.1])
    rewritten(content, tmp_path)
    # Pruning may spend an operator to compute fewer elements.
    assert optimized(content, tmp_path, skip=["prune"])[1].after.nodes <= len(n.graph.operators)
