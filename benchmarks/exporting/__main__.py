"""`python -m benchmarks.exporting NAME MODEL.onnx SAMPLE.npz` exports one model of the corpus."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForSequenceClassification,
)

from benchmarks.exporting.exporters import with_dynamo, with_torchscript
from benchmarks.exporting.modules import HandWrittenGru, MainResult, MeanPooled
from benchmarks.exporting.samples import SAMPLES, Sample
from benchmarks.exporting.sources import REPOSITORIES, VOICE_FILE

LOADERS: dict[str, Any] = {
    "pooled_embedder": AutoModel,
    "reranker": AutoModelForSequenceClassification,
    "reranker_dynamo": AutoModelForSequenceClassification,
    "sentiment": AutoModelForSequenceClassification,
    "gpt2": AutoModelForCausalLM,
    "resnet": AutoModelForImageClassification,
    "vit": AutoModelForImageClassification,
    "whisper": AutoModel,
}
PUBLISHED_AS_ONNX = {"embedder": "onnx/model.onnx", "voice": VOICE_FILE}


def checkpoint(name: str) -> Any:
    model = LOADERS[name].from_pretrained(REPOSITORIES[name])
    model.config.use_cache = False
    return model


def module_for(name: str, sample: Sample) -> torch.nn.Module:
    match name:
        case "gru_unrolled":
            torch.manual_seed(0)
            return HandWrittenGru(features=40, units=64)
        case "gru_loop":
            return torch.jit.script(module_for("gru_unrolled", sample))
        case "pooled_embedder":
            return MeanPooled(checkpoint(name))
        case "whisper":
            return MainResult(checkpoint(name).get_encoder(), sample)
        case _:
            return MainResult(checkpoint(name), sample)


def export(name: str, model_path: Path, sample_path: Path) -> None:
    sample = SAMPLES[name]
    if name in PUBLISHED_AS_ONNX:
        shutil.copyfile(hf_hub_download(REPOSITORIES[name], PUBLISHED_AS_ONNX[name]), model_path)
    else:
        exporter = with_dynamo if name == "reranker_dynamo" else with_torchscript
        exporter(module_for(name, sample), sample, model_path)
    # Written last: a sample marks its model as complete.
    np.savez(sample_path, allow_pickle=False, **sample)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
