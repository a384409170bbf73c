"""PyTorch's two ONNX exporters. Sequences get dynamic batch and length; images are static."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.exporting.samples import Sample


def with_torchscript(module: torch.nn.Module, sample: Sample, path: Path) -> None:
    _export(module, sample, path, dynamo=False, opset_version=17, dynamic_axes=_axes(sample))


def with_dynamo(module: torch.nn.Module, sample: Sample, path: Path) -> None:
    shapes, axes = torch.export.ShapesCollection(), _axes(sample)
    tensors = _tensors(sample)
    for name, tensor in zip(sample, tensors, strict=True):
        if name in axes:
            shapes[tensor] = dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC)
    dynamic = shapes.dynamic_shapes(module, tensors)
    _export(module, sample, path, dynamo=True, external_data=False, dynamic_shapes=dynamic)


def for_tracing(sample: Sample) -> Sample:
    """A decoder's step with two rows of two tokens, since exporters take a size of 1 as given."""
    larger = {name: array.repeat(2, axis=0) for name, array in sample.items()}
    larger["input_ids"] = larger["input_ids"].repeat(2, axis=1)
    larger["attention_mask"] = np.pad(larger["attention_mask"], [(0, 0), (0, 1)], mode="edge")
    return larger


def _axes(sample: Sample) -> dict[str, dict[int, str]]:
    cache = {name: {0: "batch", 2: "past"} for name in sample if name.startswith("past_")}
    lengths = {
        "input_ids": "tokens",
        "attention_mask": "total" if cache else "tokens",
        "decoder_input_ids": "answer",
        "input_values": "samples",
    }
    return cache | {name: {0: "batch", 1: lengths[name]} for name in sample if name in lengths}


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
