"""A file of each format, with any number of layers that all leave something to rewrite."""

import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import onnx

from benchmarks.compiler import layout
from benchmarks.synthetic import REDUNDANT_LAYER, write_long_model

WIDTH = 64


def _onnx(path: Path, layers: int) -> None:
    write_long_model(path, layers * len(REDUNDANT_LAYER), WIDTH)


def _onnx_text(path: Path, layers: int) -> None:
    _onnx(binary := path.with_suffix(".bin"), layers)
    path.write_text(onnx.printer.to_text(onnx.load(binary)))


def _matrix(number: int) -> Any:
    return np.random.default_rng(number).standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5


def _tflite(path: Path, layers: int) -> None:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as fb

    def table(kind: str, **fields: Any) -> Any:
        vars(made := getattr(fb, f"{kind}T")()).update(fields)
        return made

    tensors, buffers, operators = list[Any](), [table("Buffer")], []

    def tensor(data: Any = None) -> int:
        if data is not None:
            buffers.append(table("Buffer", data=data.view("u1").ravel()))
        buffer = 0 if data is None else len(buffers) - 1
        tensors.append(table("Tensor", name=f"t{len(tensors)}", shape=[WIDTH] * 2, buffer=buffer))
        return len(tensors) - 1

    kinds, value = (fb.BuiltinOperator.FULLY_CONNECTED, fb.BuiltinOperator.RELU), tensor()
    for number in range(layers):
        weight, product, active = tensor(_matrix(number)), tensor(), tensor()
        layer = table("Operator", inputs=[value, weight, -1], outputs=[product])
        layer.builtinOptionsType = fb.BuiltinOptions.FullyConnectedOptions
        layer.builtinOptions = table("FullyConnectedOptions")
        operators += [layer, table("Operator", opcodeIndex=1, inputs=[product], outputs=[active])]
        value = active
    graph = table("SubGraph", tensors=tensors, inputs=[0], outputs=[value], operators=operators)
    codes = [table("OperatorCode", builtinCode=k, deprecatedBuiltinCode=k) for k in kinds]
    model = table("Model", version=3, subgraphs=[graph], operatorCodes=codes, buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def _mlir(path: Path, layers: int) -> None:
    t = f"!torch.vtensor<[{WIDTH},{WIDTH}],f32>"
    body = "".join(
        f"""
    %w{n} = torch.vtensor.literal(dense<"0x{_matrix(n).tobytes().hex()}"> : tensor<{WIDTH}x{WIDTH}xf32>) : {t}
    %n{n} = torch.aten.neg %w{n} : {t} -> {t}
    %p{n} = torch.aten.mm %x{n}, %n{n} : {t}, {t} -> {t}
    %x{n + 1} = torch.aten.tanh %p{n} : {t} -> {t}"""  # noqa: E501
        for n in range(layers)
    )
    path.write_text(f"func.func @main(%x0: {t}) -> {t} {{{body}\n    return %x{layers} : {t}\n}}\n")


def _relax(path: Path, layers: int) -> None:
    t = f'R.Tensor(({WIDTH}, {WIDTH}), "float32")'
    body = "".join(
        f"""
        t{n} = R.permute_dims(R.permute_dims(x{n}))
        x{n + 1} = R.tanh(R.matmul(R.multiply(t{n}, R.const(0.0625, "float32")), w))"""
        for n in range(layers)
    )
    head = f"@I.ir_module\nclass Module:\n    @R.function\n    def main(x0: {t}, w: {t}):"
    path.write_text(f"{head}{body}\n        return x{layers}\n")


def _tensorir(path: Path, layers: int) -> None:
    shape, names = (WIDTH, WIDTH), ["x", *(f"x{n}" for n in range(1, layers)), "y"]
    t = f'T.Buffer({shape}, "float32")'
    buffers = [*names[1:-1], *(f"p{name}" for name in names[1:])]
    declared = "".join(
        f'    {name} = T.sblock_alloc_buffer({shape}, "float32")\n' for name in buffers
    )
    body = "".join(
        f"""    for a, b, c in T.grid({WIDTH}, {WIDTH}, {WIDTH}):
        with T.sblock("p{y}"):
            i, j, k = T.axis.remap("SSR", [a, b, c])
            with T.init():
                p{y}[i, j] = T.float32(0)
            p{y}[i, j] += {x}[i, k] * w[k, j]
    for a, b in T.grid({WIDTH}, {WIDTH}):
        with T.sblock("{y}"):
            i, j = T.axis.remap("SS", [a, b])
            {y}[i, j] = T.max(p{y}[i, j] * T.float32(0.125), T.float32(0))
"""
        for x, y in pairwise(names)
    )
    head = f"@T.prim_func(s_tir=True)\ndef main(x: {t}, w: {t}, y: {t}):\n"
    path.write_text(f'{head}    T.func_attr({{"tirx.noalias": True}})\n{declared}{body}')


def _indices(path: Path, layers: int) -> None:
    random = Random(0)
    path.write_text("".join(json.dumps(layout(random)) + "\n" for _ in range(layers)))


WRITERS: dict[str, tuple[str, Callable[[Path, int], None]]] = {
    "ONNX": ("model.onnx", _onnx),
    "ONNX text": ("model.onnxtxt", _onnx_text),
    "TFLite": ("model.tflite", _tflite),
    "Torch MLIR": ("model.mlir", _mlir),
    "Relax": ("relax.py", _relax),
    "TensorIR": ("loops.py", _tensorir),
    "Index expressions": ("indices.jsonl", _indices),
}
"""By format: a file's name, and what writes it."""
