"""Rewrites test graphs with the final check off, and judges them with ONNX Runtime alone."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx

import foldry
from foldry.runtime import open_session
from foldry_schemas.report import Report


def parse(text, opset=17, **weights):
    """A model from a graph in ONNX's syntax. Keywords become initializers; float64 is float32."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}'
    model = onnx.parser.parse_model(text)
    for name, given in weights.items():
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def weight(*shape, seed=None):
    """Normal numbers that depend on the shape, or on `seed` where two must differ."""
    rng = np.random.default_rng(shape if seed is None else seed)
    return rng.standard_normal(shape).astype(np.float32)


def run(model, feeds):
    return open_session(model.SerializeToString(), optimized=False).run(None, feeds)


def random_feeds(model, seed):
    """Dynamic dimensions of one name get one size, from 1 to 6."""
    rng, sizes, feeds = np.random.default_rng(seed), {}, {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            sizes.setdefault(d.dim_param, rng.integers(1, 7)) if d.dim_param else d.dim_value
            for d in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        feeds[value.name] = np.asarray(numbers, dtype)
    return feeds


def assert_same(before, after, feeds):
    for got, want in zip(run(after, feeds), run(before, feeds), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        tolerance = 1e-2 if want.dtype == np.float16 else 1e-5
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


def exposing_shared_values(*models):
    """Copies whose outputs are the values that all compute: checking pairs tensors by name."""
    computed = [{name for node in m.graph.node for name in node.output if name} for m in models]
    for model in models:
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        further = set.intersection(*computed) - {value.name for value in model.graph.output}
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(further))
        yield exposed


@dataclass
class Rewritten:
    model: onnx.ModelProto
    report: Report

    @property
    def ops(self):
        """The main graph's operators, in order."""
        return [node.op_type for node in self.model.graph.node]

    @property
    def counts(self):
        """Operators at any depth."""
        return Counter(self.report.after.operators)

    @property
    def applied(self):
        return Counter({entry.rule: entry.count for entry in self.report.rewrites})

    def reasons(self, rule=""):
        """Why rules whose names start so did not apply."""
        return " ".join(m.reason for m in self.report.near_misses if m.rule.startswith(rule))

    def node(self, op_type):
        [found] = (node for node in self.model.graph.node if node.op_type == op_type)
        return found


def _with_variant(optimize, variant):
    """A choice can open up others, so the plan grows until it covers them all."""
    decisions = []
    while True:
        result = optimize(plan={"decisions": decisions})
        wanted = [d.model_copy(update={"variant": variant}) for d in result.report.plan.decisions]
        if all(decision in decisions for decision in wanted):
            return result
        decisions += wanted


def rewritten(model, feeds=None, variant=None, **options):
    """Rewrite with the net off, then require a valid model with the same results.

    `feeds` is a list of inputs to compare on: by default three random ones. `variant` is taken
    wherever a rule offers a choice.
    """
    model = parse(model) if isinstance(model, str) else model
    optimize = partial(foldry.optimize, model, no_verify=True, no_benchmark=True, **options)
    result = optimize() if variant is None else _with_variant(optimize, variant)
    after = result.to_proto()
    assert not result.report.rolled_back
    onnx.checker.check_model(after, full_check=True)
    for sample in [random_feeds(model, seed) for seed in range(3)] if feeds is None else feeds:
        assert_same(model, after, sample)
        # On the way, a NaN may spread sooner than it does in the original.
        if not any(np.any(array != array) for array in sample.values()):
            assert_same(*exposing_shared_values(model, after), sample)
    return Rewritten(after, result.report)
