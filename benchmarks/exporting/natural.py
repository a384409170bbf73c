"""`python -m benchmarks.exporting.natural NAME FOLDER COUNT` writes inputs like real ones.

Text is from Python's manual, and photographs are those that scikit-image ships. Speech is the
corpus's voice on random phonemes. The first and the second half of the files share no source.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image
from scipy.signal import resample_poly
from skimage import data
from transformers import AutoFeatureExtractor, AutoTokenizer

from benchmarks.exporting.samples import SAMPLES, Sample
from benchmarks.exporting.sources import REPOSITORIES, VOICE_FILE

_PHOTOGRAPHS = (
    *("astronaut", "coffee", "rocket", "coins", "grass", "retina"),
    *("chelsea", "camera", "hubble_deep_field", "clock", "brick", "immunohistochemistry"),
)
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _half(sources: Sequence[Any], is_second: bool) -> Sequence[Any]:
    return sources[len(sources) // 2 :] if is_second else sources[: len(sources) // 2]


def _text(name: str, random: np.random.Generator, is_second: bool) -> Sample:
    """Rows as long as those of the corpus's sample."""
    paragraphs = {
        " ".join(each.split()) for topic in topics.values() for each in topic.split("\n\n")
    }
    prose = _half(sorted(each for each in paragraphs if len(each) > 300), is_second)
    tokenizer, mask = (
        AutoTokenizer.from_pretrained(REPOSITORIES[name]),
        SAMPLES[name]["attention_mask"],
    )
    sample = {key: np.zeros_like(array) for key, array in SAMPLES[name].items()}
    for row, length in enumerate(mask.sum(1)):
        passage = " ".join(random.choice(prose, 3))
        question = " ".join(random.choice([passage, *random.choice(prose, 2)]).split()[:6])
        parts = (question, passage) if name.startswith("reranker") else (passage,)
        ids = tokenizer(*parts, truncation=True, max_length=int(length))["input_ids"]
        sample["input_ids"][row, : len(ids)], sample["attention_mask"][row, : len(ids)] = ids, 1
    return sample


def _image(name: str, random: np.random.Generator, photograph: str) -> Sample:
    image = Image.fromarray(getattr(data, photograph)()).convert("RGB")
    side = int(min(image.size) * random.uniform(0.6, 1))
    left, top = (int(random.integers(size - side + 1)) for size in image.size)
    pixels = np.asarray(image.resize((224, 224), box=(left, top, left + side, top + side))) / 255
    mean, deviation = _IMAGENET if name == "resnet" else (0.5, 0.5)
    return {"pixel_values": ((pixels - mean) / deviation).astype("f4").transpose(2, 0, 1)[None]}


def _phonemes(random: np.random.Generator) -> Sample:
    return SAMPLES["voice"] | {"input": random.integers(3, 100, SAMPLES["voice"]["input"].shape)}


def _speech(random: np.random.Generator) -> Sample:
    voice = onnxruntime.InferenceSession(hf_hub_download(REPOSITORIES["voice"], VOICE_FILE))
    sound = np.concatenate([voice.run(None, _phonemes(random))[0].ravel() for _ in range(4)])
    extractor = AutoFeatureExtractor.from_pretrained(REPOSITORIES["whisper"])
    features = extractor(resample_poly(sound, 320, 441), sampling_rate=16000, return_tensors="np")
    return {"input_features": features["input_features"]}


def natural(name: str, number: int, is_second: bool) -> Sample:
    random, usual = np.random.default_rng(number), SAMPLES[name]
    if "input_ids" in usual:
        return _text(name, random, is_second)
    if "pixel_values" in usual:
        photographs = _half(_PHOTOGRAPHS, is_second)
        return _image(name, random, photographs[number % len(photographs)])
    if name in ("whisper", "voice"):
        return _speech(random) if name == "whisper" else _phonemes(random)
    return {key: random.standard_normal(array.shape, np.float32) for key, array in usual.items()}


def write(name: str, folder: Path, count: int) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "samples")).mkdir()
        for number in range(count):
            sample = natural(name, number, number >= count // 2)
            np.savez(draft / f"{number:02}.npz", allow_pickle=False, **sample)
        draft.rename(folder)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
