"""Models wide enough for int8 to matter, and ways to lower them without the search."""

import numpy as np
import onnx
import onnx_ir as ir

from foldry import formats
from foldry.precision.bench import Bench
from foldry.precision.lowering import Lowering
from foldry.runtime import open_session
from foldry_schemas.options import Options
from tests.engine.support import parse, weight


def matrix(rows, columns, seed=0):
    return weight(rows, columns, seed=seed) / np.float32(rows**0.5)


def samples(*dims, count=8, first=0, scale=1):
    return [{"x": weight(*dims, seed=100 + first + n) * scale} for n in range(count)]


def perceptron(tail="y = Tanh (h3)", width=512):
    """Its second layer reads one huge channel that it ignores: int8 loses the rest."""
    spike, blind = np.zeros(width, np.float32), matrix(width, width, 2)
    spike[0], blind[0] = 1e5, 0
    text = f"""g (float[n, {width}] x) => (float[n, {width}] y) {{
        a1 = MatMul (x, w1) b1 = Add (a1, spike) h1 = Relu (b1)
        a2 = MatMul (h1, w2) h2 = Relu (a2)
        h3 = MatMul (h2, w3) {tail}
    }}"""
    return parse(
        text, w1=matrix(width, width, 1), w2=blind, w3=matrix(width, width, 3), spike=spike
    )


def lowering_of(proto, feeds, folder, **options):
    model, settings = formats.read(proto).model, Options(max_error=0.1, **options)
    return Lowering(model, feeds, Bench(model, settings, folder), settings, frozenset())


def as_proto(model):
    proto = formats.to_proto(model) if isinstance(model, ir.Model) else model
    onnx.checker.check_model(proto, full_check=True)
    return proto


def run(model, feeds, optimized=True):
    session = open_session(as_proto(model).SerializeToString(), optimized=optimized)
    return [output for each in feeds for output in session.run(None, each)]


def error(expected, got):
    return max(np.abs(a - b).max() / np.abs(a).max() for a, b in zip(expected, got, strict=True))
