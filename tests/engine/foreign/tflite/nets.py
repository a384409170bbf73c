"""Builds TFLite files through LiteRT's schema, and runs them in LiteRT."""

from copy import deepcopy
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as fb
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import foldry

MODELS = Path(__file__).parent / "models"
_KINDS = {number: name for name, number in vars(fb.BuiltinOperator).items() if name.isupper()}


def table(kind, /, **fields):
    made = getattr(fb, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpacked(content):
    return fb.ModelT.InitFromPackedBuf(content, 0)


def kinds(content):
    model = unpacked(content)
    codes = [_KINDS[max(c.builtinCode, c.deprecatedBuiltinCode)] for c in model.operatorCodes]
    return [codes[op.opcodeIndex] for graph in model.subgraphs for op in graph.operators]


class Net:
    def __init__(self):
        self.random = np.random.default_rng(0)
        self.graph = table("SubGraph", tensors=[], inputs=[], operators=[])
        self.model = table(
            "Model", version=3, subgraphs=[self.graph], operatorCodes=[], buffers=[table("Buffer")]
        )

    def tensor(self, dims=(), dtype="float32", data=None):
        number, type = len(self.graph.tensors), getattr(fb.TensorType, dtype.upper())
        self.graph.tensors.append(made := table("Tensor", name=f"t{number}", type=type, shape=dims))
        if data is not None:
            made.buffer = len(self.model.buffers)
            self.model.buffers.append(table("Buffer", data=np.frombuffer(data.tobytes(), "u1")))
        return number

    def input(self, *dims, dtype="float32"):
        self.graph.inputs.append(number := self.tensor([abs(dim) for dim in dims], dtype))
        self.graph.tensors[number].shapeSignature = [max(dim, -1) for dim in dims]
        return number

    def weights(self, *dims):
        return self.random.normal(0, 0.4, dims).astype(np.float32)

    def _operand(self, given):
        """An int is a tensor's number. Lists are int32 constants, and floats float32 ones."""
        if type(given) is int:
            return given
        array = np.asarray(given, {list: np.int32, float: np.float32}.get(type(given)))
        return self.tensor(array.shape, array.dtype.name, array)

    def op(self, kind, *operands, options=None, results=1, dtype="float32", **fields):
        code = getattr(fb.BuiltinOperator, kind)
        op = table("Operator", opcodeIndex=len(self.model.operatorCodes))
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        )
        self.model.operatorCodes[-1].version = 2 if kind == "BROADCAST_TO" else 1
        op.inputs = [*map(self._operand, operands)]
        op.outputs = [self.tensor(dtype=dtype) for _ in range(results)]
        name = f"{options or kind.title().replace('_', '')}Options"
        if hasattr(fb.BuiltinOptions, name):
            op.builtinOptionsType = getattr(fb.BuiltinOptions, name)
            op.builtinOptions = table(name, **fields)
        self.graph.operators.append(op)
        return op.outputs[0] if results == 1 else op.outputs

    def conv(self, x, *dims, stride=1, kind="CONV_2D", **fields):
        bias = self.weights(dims[0 if kind == "CONV_2D" else 3])
        return self.op(kind, x, self.weights(*dims), bias, strideH=stride, strideW=stride, **fields)

    def finish(self, *outputs):
        """The file, with the shapes that LiteRT works out, at two sizes of any dynamic axis."""
        self.graph.outputs = list(outputs)
        probe = deepcopy(self.model)
        probe.subgraphs[0].outputs = made = [n for op in self.graph.operators for n in op.outputs]
        content = packed(probe)
        runs = [run(content, sample(content, size), delegated=False) for size in (5, 8)]
        for number, one, other in zip(made, *runs, strict=True):
            tensor = self.graph.tensors[number]
            dims = [a if a == b else -1 for a, b in zip(one.shape, other.shape, strict=True)]
            tensor.shape, tensor.shapeSignature, tensor.hasRank = [*map(abs, dims)], dims, True
        return packed(self.model)


def sample(content, size=7):
    random, arrays = np.random.default_rng(1), []
    for given in Interpreter(model_content=content).get_input_details():
        dims = [size if dim < 0 else dim for dim in given["shape_signature"]]
        numbers = random.normal(size=dims)
        arrays.append(
            (numbers if given["dtype"] == np.float32 else 9 * numbers).astype(given["dtype"])
        )
    return arrays


def run(content, arrays, delegated=True):
    kernels = OpResolverType.AUTO if delegated else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    given = list(zip(interpreter.get_input_details(), arrays, strict=True))
    for details, array in given:
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in given:
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def assert_same(got, expected):
    for own, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-5, strict=True)


def optimized(content, folder, **options):
    """The result's bytes and the report, with the final check off unless it is asked for."""
    (given := folder / "given").write_bytes(content)
    result = foldry.optimize(given, **{"no_verify": True, "no_benchmark": True, **options})
    assert not result.report.rolled_back
    result.save(saved := folder / f"result.{result.report.after.format}")
    return saved.read_bytes(), result.report


def rewritten(content, folder):
    result, _ = optimized(content, folder)
    arrays = sample(content)
    assert_same(run(result, arrays), run(content, arrays))
    return result
