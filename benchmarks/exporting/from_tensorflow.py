"""`python -m benchmarks.exporting.from_tensorflow NAME MODEL.onnx SAMPLE.npz` uses tf2onnx."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf2onnx
from transformers import (
    TFAutoModelForImageClassification,
    TFAutoModelForQuestionAnswering,
    activations_tf,
)

from benchmarks.exporting.samples import FURTHER_SAMPLES
from benchmarks.exporting.sources import REPOSITORIES

LOADERS = {
    "tf_resnet": TFAutoModelForImageClassification,
    "tf_squad": TFAutoModelForQuestionAnswering,
}
# TensorFlow's own GELU uses Erfc, which tf2onnx cannot convert.
activations_tf.ACT2FN["gelu"] = lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5))


def export(name: str, model_path: Path, sample_path: Path) -> None:
    sample, model = FURTHER_SAMPLES[name], LOADERS[name].from_pretrained(REPOSITORIES[name])
    signature = [
        tf.TensorSpec([None, None] if x.ndim == 2 else [None, *x.shape[1:]], x.dtype, key)
        for key, x in sample.items()
    ]
    call = tf.function(lambda *inputs: model(dict(zip(sample, inputs, strict=True))).to_tuple())
    tf2onnx.convert.from_function(call, signature, opset=17, output_path=str(model_path))
    np.savez(sample_path, allow_pickle=False, **sample)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
