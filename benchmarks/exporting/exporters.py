"""PyTorch's two ONNX exporters. Token inputs get dynamic batch and length; others are static."""

from pathlib import Path
from typing import Any

import torch

from benchmarks.exporting.samples import Sample

TOKEN_INPUTS = ("input_ids", "attention_mask")


def with_torchscript(module: torch.nn.Module, sample: Sample, path: Path) -> None:
    axes = {name: {0: "batch", 1: "tokens"} for name in sample if name in TOKEN_INPUTS}
    _export(module, sample, path, dynamo=False, opset_version=17, dynamic_axes=axes)


def with_dynamo(module: torch.nn.Module, sample: Sample, path: Path) -> None:
    both_axes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    shapes = torch.export.ShapesCollection()
    tensors = _tensors(sample)
    for name, tensor in zip(sample, tensors, strict=True):
        if name in TOKEN_INPUTS:
            shapes[tensor] = both_axes
    dynamic = shapes.dynamic_shapes(module, tensors)
    _export(module, sample, path, dynamo=True, external_data=False, dynamic_shapes=dynamic)


def _tensors(sample: Sample) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, sample.values()))


def _export(module: torch.nn.Module, sample: Sample, path: Path, **settings: Any) -> None:
    torch.onnx.export(
        module.eval(),
        _tensors(sample),
        path,
        input_names=list(sample),
        output_names=["output"],
        **settings,
    )
