"""Random graphs, rewritten with the final check off and compared with their originals."""

import random
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper

from foldry.graph.operators import signature
from foldry.runtime import open_session
from tests.engine.nesting import NESTINGS
from tests.engine.random_moves import MOVES
from tests.engine.support import rewritten, run

OPSETS = [7, 9, 10, 11, 12, 13, 14, 15, 17, 18, 20, 21, 23]
SIZES = [(2, 3), (5, 8), (1, 1), (4, 1), (0, 2), (3, 0)]
"""The dynamic dimensions in each run. A run from the third on is dropped once it fails."""
REORDERING = [
    "product.merge-chain",
    "product.merge-branches",
    "product.reorder-chain",
    "product.mean-before-product",
]
SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf, 0.5, -2.5]


class Unfit(Exception):
    """The node is invalid on these operands."""


class Graph:
    """Runs each node as it is added, so that moves can choose parameters that fit."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        self.nodes, self.inputs, self.stored, self.results = [], [], {}, []
        self.runs = [{} for _ in SIZES]

    def pick(self, *choices):
        return self.rng.choice(choices)

    def shape(self, name):
        return list(self.runs[0][name].shape)

    def dtype(self, name):
        return self.runs[0][name].dtype

    def draw(self, shape, dtype):
        """Small multiples of a power of two, whose sums and products are exact in any order."""
        scale = 4 if np.dtype(dtype).kind == "f" else 1
        return np.asarray(self.numbers.integers(-12, 13, shape) / scale).astype(dtype)

    def input(self, dims, dtype, special):
        name = f"x{len(self.inputs)}"
        for values, sizes in zip(self.runs, SIZES, strict=True):
            array = self.draw([dict(zip("NM", sizes, strict=True)).get(d, d) for d in dims], dtype)
            if special and array.dtype.kind == "f" and array.size and sizes != SIZES[0]:
                array.flat[self.numbers.integers(0, array.size, 3)] = self.rng.sample(SPECIAL, 3)
            values[name] = array
        self.inputs.append(helper.make_tensor_value_info(name, _element(dtype), dims))
        self.results.append(name)

    def constant(self, data, dtype=None):
        name = f"c{len(self.stored)}"
        array = np.asarray(data, dtype or (np.int64 if np.size(data) == 0 else None))
        self.stored[name] = onnx.numpy_helper.from_array(array, name)
        for values in self.runs:
            values[name] = array
        return name

    def op(self, op_type, *operands, results=1, **params):
        """Keywords become attributes or inputs, whichever the opset has."""
        if (known := signature(op_type, self.opset)) is None:
            raise Unfit
        operands, attributes = list(operands), {}
        for name, given in params.items():
            if given is not None and name in known.inputs:
                operands += [""] * (known.inputs[name] + 1 - len(operands))
                operands[known.inputs[name]] = given
            elif given is not None:
                attributes[name] = given.item() if isinstance(given, np.generic) else given
        names = [o if isinstance(o, str) else self.constant(o) for o in operands]
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self._run(op_type, names, outputs, attributes)
        self.results += outputs
        return outputs[0] if results == 1 else outputs

    def _run(self, op_type, names, outputs, attributes):
        computed = []
        runs = [each for each in self.runs if _is_defined(op_type, names, attributes, each)]
        if op_type == "Reshape":
            runs = [
                values for values in runs if not self._has_stray_zero(values, *names, attributes)
            ]
        with suppress(Exception):  # The runtime's errors share no narrower base.
            node = helper.make_node(op_type, names, outputs, **attributes)
            read = [name for name in dict.fromkeys(names) if name]
            ends = [[self._declare(name) for name in read], map(_untyped, outputs)]
            model = self._model(helper.make_graph([node], "step", *ends))
            session = open_session(model.SerializeToString(), optimized=False)
            for values in runs:
                with suppress(Exception):
                    computed.append((values, session.run(None, {n: values[n] for n in read})))
        if len(computed) < 2 or computed[1][0] is not self.runs[1]:
            raise Unfit
        if any(array.size > 20_000 for _, arrays in computed for array in arrays):
            raise Unfit
        ranks = [array.ndim for array in computed[0][1]]
        if op_type == "MaxPool":  # Of NaN it makes the lowest float, on the brink of overflow.
            computed = [each for each in computed if not (each[1][0] < -1e38).any()]
        computed = [each for each in computed if [array.ndim for array in each[1]] == ranks]
        if len(computed) < 2:
            raise Unfit
        self.runs = [
            values | dict(zip(outputs, arrays, strict=True)) for values, arrays in computed
        ]
        self.nodes.append(node)

    def _has_stray_zero(self, values, source, target, attributes):
        """A 0 beside -1 that ONNX forbids, or a computed size that is mistaken for a marker."""
        entries, dims = values[target].tolist(), values[source].shape
        if "allowzero" in attributes:
            return {0, -1} <= set(entries)
        copied = [dim for dim, entry in zip(dims, entries, strict=False) if entry == 0]
        return target not in self.stored and any(copied)

    def _declare(self, name):
        dims = [None] * len(self.shape(name))
        return helper.make_tensor_value_info(name, _element(self.dtype(name)), dims)

    def _model(self, graph):
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def finish(self):
        read = {name for node in self.nodes for name in node.input}
        made = [name for node in self.nodes for name in node.output]
        outputs = [self._declare(n) for n in made if n not in read or self.rng.random() < 0.04]
        stored = [tensor for name, tensor in self.stored.items() if name in read]
        model = self._model(helper.make_graph(self.nodes, "random", self.inputs, outputs, stored))
        feeds = [{v.name: values[v.name] for v in self.inputs} for values in self.runs]
        return model, feeds


def _is_defined(op_type, names, attributes, values):
    """The runtime also answers where ONNX does not say what the answer is."""
    if op_type == "Cast" and attributes["to"] in (6, 7):
        return bool((np.abs(values[names[0]]) < 2**31).all())
    if op_type in ("Conv", "ConvTranspose", "MaxPool"):  # It may crash on an empty image.
        return all(values[names[0]].shape[1:])
    if op_type == "Concat":  # It overlooks the shape of an empty operand.
        shapes = [values[name].shape for name in names]
        axis = attributes["axis"]
        return len({(*s[:axis], *s[axis:][1:], len(s)) for s in shapes}) == 1
    return True


def _element(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _untyped(name):
    return helper.make_empty_tensor_value_info(name)


def generate(seed):
    """A valid model, and inputs on which it runs."""
    g = Graph(seed)
    dtype, special = g.pick(*["f4"] * 7, "f8", "i8", "i4"), g.pick(True, False, False)
    dims = [g.pick("N", "M", 1, 2, 4, 6) for _ in range(g.pick(1, 2, 2, 3, 3, 4, 4))]
    g.input(dims, dtype, special)
    g.input([g.pick(dim, dim, 1) for dim in dims], dtype, special)
    moves, value = g.rng.sample(MOVES, g.pick(3, 6, len(MOVES))), "x0"
    for _ in range(g.rng.randint(3, 12)):
        source = value if g.rng.random() < 0.85 else g.pick(*g.results)
        with suppress(Unfit, IndexError):
            value = g.pick(*moves)(g, source)
    g.op("Identity", value)
    model, feeds = g.finish()
    if nest := g.pick(None, None, None, *NESTINGS):
        model = nest(model)
    try:
        onnx.checker.check_model(model, full_check=True)
        for sample in feeds:
            run(model, sample)
    except Exception:  # Each node ran alone, but ONNX's inference objects to the whole.
        return generate(seed + 10**9)
    return model, feeds


def check(seed):
    model, feeds = generate(seed)
    print(onnx.printer.to_text(model))  # Shown if the test fails.
    target = "onnxruntime" if seed % 4 == 0 else "onnx"
    # As documented, the other order of these sums may trade NaN for an infinity.
    is_finite = all(np.isfinite(array).all() for sample in feeds for array in sample.values())
    result = rewritten(model, feeds, target=target, skip=[] if is_finite else REORDERING)
    assert result.applied.total() < 20 * result.report.before.nodes, "rules undo each other"
