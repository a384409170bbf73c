"""Models of any size in which every layer gives an optimizer something to do."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.external_data_helper import set_external_data
from onnx.numpy_helper import from_array

# In a layer, `#` stands for its number and `@` for the previous layer's output.
REDUNDANT_LAYER = (
    "product# = MatMul(@, weight#)",
    "sum# = Add(product#, bias#)",
    "zero# = Constant<value = float {0}>()",
    "active# = Max(sum#, zero#)",
    "turned# = Transpose<perm = [1, 0]>(active#)",
    "back# = Transpose<perm = [1, 0]>(turned#)",
    "size# = Shape(@)",
    "reshaped# = Reshape(back#, size#)",
    "copy# = Identity(@)",
    "x# = Add(reshaped#, copy#)",
)
NORMALIZED_LAYER = (
    "product# = Gemm(@, weight#, bias#)",
    "normal# = BatchNormalization(product#, scale#, bias#, bias#, scale#)",
    "x# = Relu(normal#)",
)


def write_long_model(path: Path, nodes: int, width: int = 8) -> None:
    layers = math.ceil(nodes / len(REDUNDANT_LAYER))
    model, random = _stack(REDUNDANT_LAYER, layers, width), np.random.default_rng(0)
    for number in range(1, layers + 1):
        model.graph.initializer.extend(
            from_array(_values(random, *shape) / layers, f"{name}{number}")
            for name, shape in (("weight", (width, width)), ("bias", (width,)))
        )
    onnx.save_model(model, path)


def write_heavy_model(path: Path, weight_bytes: float, width: int = 4096) -> None:
    """The matrices go into one data file. Folding the batch norms rewrites every one of them."""
    layers = math.ceil(weight_bytes / (4 * width * width))
    model, random = _stack(NORMALIZED_LAYER, layers, width), np.random.default_rng(0)
    data_path = path.with_name(f"{path.name}.data")
    with data_path.open("wb") as data:
        for number in range(1, layers + 1):
            weight = from_array(_values(random, width, width) / width, f"weight{number}")
            offset = data.tell()
            set_external_data(weight, data_path.name, offset, data.write(weight.raw_data))
            weight.ClearField("raw_data")
            bias = from_array(_values(random, width), f"bias{number}")
            scale = from_array(_values(random, width) + 1, f"scale{number}")
            model.graph.initializer.extend([weight, bias, scale])
    onnx.save_model(model, path)


def _values(random: np.random.Generator, *shape: int) -> NDArray[Any]:
    return random.random(shape, np.float32) - np.float32(0.5)


def _stack(layer: tuple[str, ...], layers: int, width: int) -> onnx.ModelProto:
    body = "\n".join(
        line.replace("#", str(number)).replace("@", f"x{number - 1}")
        for number in range(1, layers + 1)
        for line in layer
    )
    signature = f"(float[batch, {width}] x0) => (float[batch, {width}] x{layers})"
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> synthetic {signature} {{ {body} }}'
    )
