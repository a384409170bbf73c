"""`python -m benchmarks.quantizers IN OUT [SAMPLE.npz...]` runs ONNX Runtime's quantizer.

It is the dynamic one on products, or with samples the static one, which covers convolutions too.
"""

import sys
from types import SimpleNamespace

import numpy as np
from onnxruntime import quantization


def quantize(model: str, result: str, *samples: str) -> None:
    if not samples:
        quantization.quantize_dynamic(model, result, op_types_to_quantize=["MatMul"])
        return
    feeds = (dict(np.load(sample)) for sample in samples)
    quantization.quant_pre_process(model, result, skip_symbolic_shape=True)
    quantization.quantize_static(
        result,
        result,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        per_channel=True,
        reduce_range=True,  # Or its products saturate without VNNI.
        activation_type=quantization.QuantType.QUInt8,
    )


if __name__ == "__main__":
    quantize(*sys.argv[1:])
