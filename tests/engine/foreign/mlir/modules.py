"""Writes small torch modules, optimizes them, and runs them with torch-mlir's compiler."""

import re

import numpy as np
from torch_mlir import ir

import foldry
from foldry.foreign.mlir import judge, running
from foldry.foreign.mlir.document import children, functions, new_context
from foldry.foreign.mlir.tensors import tensor_of

ELEMENTS = {
    "float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "bool": "i1",
    "int8": "si8", "int32": "si32", "int64": "si64", "uint8": "ui8",
}  # fmt: skip


def vtensor(*dims, element="f32"):
    return f"!torch.vtensor<[{','.join(map(str, dims))}],{element}>"


def weight(*dims, seed=0):
    return np.random.default_rng([seed, *dims]).standard_normal(dims).astype(np.float32)


class Function:
    """Values are their names. Python's numbers, lists and arrays become constants."""

    def __init__(self, *arguments, name="main"):
        self.name, self.lines = name, []
        self.types = {f"%arg{n}": spelling for n, spelling in enumerate(arguments)}
        self.arguments = list(self.types)

    def add(self, text, spelling):
        self.types[name := f"%v{len(self.types)}"] = spelling
        self.lines.append(f"{name} = {text}")
        return name

    def literal(self, stored, dims, element):
        builtin, own = "x".join([*map(str, dims), element]), vtensor(*dims, element=element)
        return self.add(f"torch.vtensor.literal({stored} : tensor<{builtin}>) : {own}", own)

    def value(self, given):
        if isinstance(given, np.ndarray):
            stored = f'dense<"0x{given.tobytes().hex()}">'
            return self.literal(stored, given.shape, ELEMENTS[given.dtype.name])
        if isinstance(given, list):
            kind = "vtensor" if "vtensor" in self.types.get(str(given[-1:])[2:-2], "") else "int"
            return self.op("prim.ListConstruct", f"!torch.list<{kind}>", *given)
        if given is None:
            return self.add("torch.constant.none", "!torch.none")
        if isinstance(given, str) and given in self.types:
            return given
        kind = type(given).__name__
        text = {"str": f'"{given}"', "bool": str(given).lower()}.get(kind, given)
        text = f"{given:e}" if kind == "float" else text
        return self.add(f"torch.constant.{kind} {text}", f"!torch.{kind}")

    def op(self, name, result, *operands, attributes=""):
        values = [*map(self.value, operands)]
        types = ", ".join(self.types[value] for value in values)
        text = f'"torch.{name}"({", ".join(values)}) {attributes} : ({types}) -> '
        if result is None:
            return self.lines.append(text + "()")
        return self.add(text + result, result)

    def aten(self, name, dims, *operands, element="f32"):
        return self.op(f"aten.{name}", vtensor(*dims, element=element), *operands)

    def custom(self, name, result, *operands):
        return self.op("operator", result, *operands, attributes=f'{{name = "torch.{name}"}}')

    def returning(self, *results, visibility=""):
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arguments)
        types = ", ".join(self.types[value] for value in results)
        body = "\n  ".join([*self.lines, f"return {', '.join(results)} : {types}"])
        return f"func.func {visibility} @{self.name}({arguments}) -> ({types}) {{\n  {body}\n}}\n"


def convolved(f, x, dims=(1, 4, 6, 6), training=False):
    """A convolution of three channels and a batch normalization."""
    y = f.aten("conv2d", dims, x, weight(4, 3, 3, 3), None, [1, 1], [1, 1], [1, 1], 1)
    stored = [np.abs(weight(4, seed=seed)) + 0.5 for seed in range(4)]
    return f.aten("batch_norm", dims, y, *stored, training, 0.1, 1e-5, False)


def optimized(tmp_path, content, **options):
    path = tmp_path / "given.mlir"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    result = foldry.optimize(path, **{"no_benchmark": True, "no_verify": True, **options})
    assert not result.report.rolled_back, result.report.rolled_back[0].reason
    return result


def operators(text):
    return re.findall(r"torch\.aten\.([\w.]+)", text)


def run(text, *inputs, name="main"):
    module = ir.Module.parse(text, new_context())
    function = functions(module.operation)[name]
    returned = map(tensor_of, children(function)[-1].operands)
    results = [(tensor.dtype.numpy(), len(tensor.dims)) for tensor in returned]
    answer = running.run(judge.alone(function), [inputs], results)
    assert not isinstance(answer, str), answer
    return answer[0]


def assert_same(before, after, *inputs):
    for got, wanted in zip(run(after, *inputs), run(before, *inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
