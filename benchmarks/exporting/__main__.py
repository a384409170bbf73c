"""`python -m benchmarks.exporting NAME MODEL.onnx SAMPLE.npz` exports one model of the corpus."""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForCTC,
    AutoModelForImageClassification,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    DetrConfig,
    DetrForObjectDetection,
    ResNetConfig,
)

from benchmarks.exporting.exporters import for_tracing, with_dynamo, with_torchscript
from benchmarks.exporting.modules import (
    DecoderStep,
    Detections,
    HandWrittenGru,
    MainResult,
    MeanPooled,
)
from benchmarks.exporting.samples import FURTHER_SAMPLES, SAMPLES, Sample
from benchmarks.exporting.sources import REPOSITORIES, VOICE_FILE

LOADERS: dict[str, Any] = {
    "reranker": AutoModelForSequenceClassification,
    "reranker_dynamo": AutoModelForSequenceClassification,
    "sentiment": AutoModelForSequenceClassification,
    "gpt2": AutoModelForCausalLM,
    "resnet": AutoModelForImageClassification,
    "vit": AutoModelForImageClassification,
    "smollm_cached": AutoModelForCausalLM,
    "gpt2_cached": AutoModelForCausalLM,
    "t5": AutoModelForSeq2SeqLM,
    "wav2vec2": AutoModelForCTC,
}
PUBLISHED_AS_ONNX = {
    "embedder": "onnx/model.onnx",
    "voice": VOICE_FILE,
    "kokoro": "onnx/model.onnx",
    "embedder_int8": "onnx/model_quantized.onnx",
}
WITH_DYNAMO = ("reranker_dynamo", "smollm_cached", "dinov2", "detr", "e5_float16")


def checkpoint(name: str) -> Any:
    model = LOADERS.get(name, AutoModel).from_pretrained(REPOSITORIES[name], dtype=torch.float32)
    model.config.use_cache = False
    return model


def detector() -> Any:
    """With the ResNet of Transformers, since the checkpoint's own would need torchvision."""
    path = hf_hub_download(REPOSITORIES["detr"], "model.safetensors")
    stem, layers = "model.embedder.embedder", "model.encoder.stages"
    renames: dict[str, Any] = {
        r"model\.conv1": f"{stem}.convolution",
        r"model\.bn1": f"{stem}.normalization",
        r"model\.layer(\d)": lambda found: f"{layers}.{int(found[1]) - 1}.layers",
        r"\.conv(\d)": lambda found: f".layer.{int(found[1]) - 1}.convolution",
        r"\.bn(\d)": lambda found: f".layer.{int(found[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }
    weights = load_file(path)
    for pattern, new in renames.items():
        weights = {re.sub(pattern, new, key): tensor for key, tensor in weights.items()}
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    return DetrForObjectDetection.from_pretrained(None, config=config, state_dict=weights)


def module_for(name: str, sample: Sample) -> torch.nn.Module:
    match name:
        case "gru_unrolled":
            torch.manual_seed(0)
            return HandWrittenGru(features=40, units=64)
        case "gru_loop":
            return torch.jit.script(module_for("gru_unrolled", sample))
        case "pooled_embedder" | "mpnet":
            return MeanPooled(checkpoint(name))
        case "e5_float16":
            return MeanPooled(checkpoint(name).half())
        case "smollm_cached" | "gpt2_cached":
            return DecoderStep(checkpoint(name))
        case "detr":
            return Detections(detector())
        case "whisper":
            return MainResult(checkpoint(name).get_encoder(), sample)
        case _:
            return MainResult(checkpoint(name), sample)


def export(name: str, model_path: Path, sample_path: Path) -> None:
    sample = (SAMPLES | FURTHER_SAMPLES)[name]
    if name in PUBLISHED_AS_ONNX:
        shutil.copyfile(hf_hub_download(REPOSITORIES[name], PUBLISHED_AS_ONNX[name]), model_path)
    else:
        exporter = with_dynamo if name in WITH_DYNAMO else with_torchscript
        traced = for_tracing(sample) if name.endswith("_cached") else sample
        exporter(module_for(name, sample), traced, model_path)
    # Written last: a sample marks its model as complete.
    np.savez(sample_path, allow_pickle=False, **sample)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
