"""Near misses of each rule's tests: `scripts/test -p tests.suites.mutants tests/engine/rules`.

Each graph that a test rewrites is also changed at random, in one or two places, and rewritten with
the final check off. `--mutants` says how often.
"""

import faulthandler
import random
import zlib
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from threading import Timer

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from foldry import runtime
from tests.engine import support

SIBLINGS = [
    "Add Sub Mul Div Max Min Pow",
    "Sigmoid Tanh Relu Erf Exp Neg Abs Sqrt Identity",
    "Softmax LogSoftmax",
    "ReduceMean ReduceSum ReduceMax ReduceMin",
    "Less Greater Equal",
    "And Or",
    "MaxPool AveragePool",
    "Squeeze Unsqueeze",
]
TOLERANCE = 1e-4
tried = Counter()


def graphs_in(graph):
    inner = [a.g for node in graph.node for a in node.attribute if a.type == AttributeProto.GRAPH]
    return [graph, *(each for body in inner for each in graphs_in(body))]


def swap_operands(rng, graph, node):
    first, second = rng.sample([n for n, name in enumerate(node.input) if name], 2)
    node.input[first], node.input[second] = node.input[second], node.input[first]


def take_a_sibling(rng, graph, node):
    [family] = (names.split() for names in SIBLINGS if node.op_type in names.split())
    node.op_type = rng.choice(family)


def shift_an_attribute(rng, graph, node):
    attribute = rng.choice(node.attribute)
    if attribute.type == AttributeProto.TENSOR:
        shift(rng, attribute.t)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f *= rng.choice([-1, 0.5, 2])
    elif attribute.type == AttributeProto.INT:
        is_switch = attribute.i in (0, 1) and "axis" not in attribute.name
        attribute.i = 1 - attribute.i if is_switch else attribute.i + rng.choice([-1, 1])
    elif attribute.name == "perm":
        rng.shuffle(attribute.ints)
    else:
        attribute.ints[rng.randrange(len(attribute.ints))] += rng.choice([-1, 1])


def shift_a_constant(rng, graph, node):
    shift(rng, rng.choice([tensor for tensor in graph.initializer if tensor.name in node.input]))


def shift(rng, tensor):
    array = numpy_helper.to_array(tensor).copy()
    at = rng.randrange(array.size)
    if array.dtype.kind == "f":
        array.flat[at] = array.flat[at] * rng.choice([-1, 0, 1.05, 2]) + rng.choice([0, 0, 0.5])
    else:
        array.flat[at] = array.flat[at].item() + rng.choice([-1, 1])
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def read_something_else(rng, graph, node):
    before = list(graph.node)[: list(graph.node).index(node)][-6:]
    names = [name for earlier in before for name in (*earlier.input, *earlier.output) if name]
    node.input[rng.randrange(len(node.input))] = rng.choice(names)


def expose(rng, graph, node):
    graph.output.add(name=rng.choice(node.output))


CHANGES = [
    swap_operands,
    take_a_sibling,
    shift_an_attribute,
    shift_a_constant,
    read_something_else,
    expose,
]


def mutant_of(model, rng):
    """Raises if the change cannot be made, or leaves an invalid model."""
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    for _ in range(rng.choice([1, 1, 2])):
        places = [(graph, node) for graph in graphs_in(mutant.graph) for node in graph.node]
        rng.choice(CHANGES)(rng, *rng.choice(places))
    for dim in (d for value in mutant.graph.output for d in value.type.tensor_type.shape.dim):
        dim.Clear()
    inferred = onnx.shape_inference.infer_shapes(mutant, strict_mode=True, data_prop=True).graph
    types = {v.name: v.type for v in (*inferred.output, *inferred.value_info)}
    for node in mutant.graph.node:  # Without a step, the runtime leaves their results unwritten.
        if node.op_type in ("GRU", "LSTM", "RNN") and node.input[0] in types:
            assert str(types[node.input[0]].tensor_type.shape.dim[0]).strip() != "dim_value: 0"
    for value in mutant.graph.output[len(model.graph.output) :]:
        value.type.CopyFrom(types[value.name])
    onnx.checker.check_model(mutant, full_check=True)
    return mutant


def results(model, feeds):
    options = runtime.RunOptions()
    timer = Timer(5, setattr, (options, "terminate", True))
    timer.start()
    try:
        session = runtime.open_session(model.SerializeToString(), optimized=False)
        return [np.asarray(each) for each in session.run(None, feeds, options)]
    finally:
        timer.cancel()


def assert_close(got, expected, tolerance):
    for a, b in zip(got, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind == "f":
            allowed = tolerance * (100 if b.dtype == np.float16 else 1)
            np.testing.assert_allclose(a, b, allowed, allowed * np.abs(b).max(initial=0))
        else:
            np.testing.assert_array_equal(a, b)


def has_loop(model):
    """One that never runs has no true shapes: the runtime takes those that it can infer."""
    return any(node.op_type == "Loop" for node in model.graph.node)


def truths(model, samples):
    """In a process of its own, since some mutants crash the runtime."""
    try:
        return helper().submit(usable_results, model, samples).result()
    except BrokenProcessPool:
        helper.cache_clear()
        return []


@cache
def helper():
    return ProcessPoolExecutor(1, get_context("fork"))


def usable_results(model, samples):
    """Leaves out samples on which the model fails, overflows, or amplifies rounding."""
    faulthandler.disable()
    found = []
    for feeds in samples:
        with suppress(Exception):  # The runtime's errors share no narrower base.
            expected = results(model, feeds)
            assert all(np.isfinite(x).all() for x in (*feeds.values(), *expected))
            assert all(x.size for x in expected) or not has_loop(model)
            nudged = {n: np.nextafter(x, 9) if x.dtype == "f4" else x for n, x in feeds.items()}
            nudged = {name: np.asarray(array) for name, array in nudged.items()}
            assert_close(results(model, nudged), expected, TOLERANCE / 30)
            found.append((feeds, expected))
    return found


def check_mutants(model, samples, count, rewrite):
    rng = random.Random(zlib.crc32(model.SerializeToString()))
    for _ in range(10 * count):
        try:
            mutant = mutant_of(model, rng)
        except Exception:
            continue
        if mutant == model or not (known := truths(mutant, samples)):
            continue
        try:
            after = rewrite(mutant)
            for feeds, expected in known:
                assert_close(results(after, feeds), expected, TOLERANCE)
        except Exception as error:
            for tensor in mutant.graph.initializer:
                if tensor.ByteSize() > 200:
                    tensor.ClearField("raw_data")
            raise AssertionError(f"{error}\n{onnx.printer.to_text(mutant)}") from error
        tried["mutants"] += 1
        if not (count := count - 1):
            break


def pytest_addoption(parser):
    parser.addoption("--mutants", type=int, default=10, help="For each graph of a test (10).")


def pytest_configure(config):
    plain = support.rewritten

    def rewritten(model, feeds=None, variant=None, **options):
        result = plain(model, feeds, variant, **options)
        model = support.parse(model) if isinstance(model, str) else model
        samples = [support.random_feeds(model, seed) for seed in (0, 1)] if feeds is None else feeds
        if "allow_ops" not in options:
            rewrite = lambda mutant: plain(mutant, [], variant, **options).model  # noqa: E731
            check_mutants(model, samples, config.getoption("mutants"), rewrite)
        return result

    support.rewritten = rewritten


def pytest_sessionfinish(session):
    getattr(session.config, "workeroutput", {}).update(tried)


def pytest_testnodedown(node):
    tried["mutants"] += getattr(node, "workeroutput", {}).get("mutants", 0)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{tried['mutants']:,} mutants kept their results.")
