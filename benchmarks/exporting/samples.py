"""Sample inputs. Each function seeds its own generator, so every machine gets the same ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Sample = dict[str, NDArray[Any]]


def noise(name: str, *shape: int) -> Sample:
    return {name: np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def passages(batch: int, width: int) -> Sample:
    """A padded batch whose first row is full; the others are about half as long."""
    random = np.random.default_rng(0)
    drawn = random.lognormal(mean=np.log(width / 2), sigma=0.4, size=batch)
    ids = random.integers(1000, 20000, (batch, width))
    mask = np.zeros_like(ids)
    for row, length in enumerate([width, *drawn[1:]]):
        mask[row, : max(int(length), 8)] = 1
    return {"input_ids": np.where(mask, ids, 0), "attention_mask": mask}


def query(width: int) -> Sample:
    """One unpadded sentence, for a model that also takes segment ids."""
    return {**passages(1, width), "token_type_ids": np.zeros((1, width), np.int64)}


def utterance(phonemes: int) -> Sample:
    """Speech at normal pace with the voice's noise off, so that outputs can be compared."""
    noise_scale, pace, duration_noise = 0.0, 1.0, 0.0
    return {
        "input": np.random.default_rng(0).integers(3, 100, (1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.array([noise_scale, pace, duration_noise], np.float32),
    }


def next_token(past: int, layers: int, heads: int) -> Sample:
    """One step of a decoder, with keys and values of 64 features."""
    random = np.random.default_rng(0)
    cache = {
        f"past_{layer}_{part}": random.standard_normal((1, heads, past, 64), dtype=np.float32)
        for layer in range(layers)
        for part in ("key", "value")
    }
    mask = np.ones((1, past + 1), np.int64)
    return {"input_ids": np.array([[1000]]), "attention_mask": mask, **cache}


SAMPLES: dict[str, Sample] = {
    "embedder": query(24),
    "pooled_embedder": passages(16, 128),
    "reranker": passages(16, 128),
    "reranker_dynamo": passages(16, 128),
    "sentiment": passages(8, 64),
    "gpt2": passages(1, 64),
    "resnet": noise("pixel_values", 1, 3, 224, 224),
    "vit": noise("pixel_values", 1, 3, 224, 224),
    "whisper": noise("input_features", 1, 80, 3000),
    "voice": utterance(80),
    "gru_loop": noise("frames", 100, 1, 40),
    "gru_unrolled": noise("frames", 100, 1, 40),
}
"""The models of the corpus, each with the input that it is optimized for and raced on."""

FURTHER_SAMPLES: dict[str, Sample] = {
    "smollm_cached": next_token(127, layers=30, heads=3),
    "gpt2_cached": next_token(127, layers=6, heads=12),
    "t5": {**passages(1, 64), "decoder_input_ids": passages(1, 16)["input_ids"]},
    "detr": noise("pixel_values", 1, 3, 480, 640),
    "wav2vec2": noise("input_values", 1, 48000),
    "kokoro": {
        "input_ids": np.random.default_rng(0).integers(43, 69, (1, 24)),
        "style": noise("style", 1, 256)["style"] / 8,
        "speed": np.ones(1, np.float32),
    },
    "dinov2": noise("pixel_values", 1, 3, 224, 224),
    "mpnet": passages(8, 64),
    "embedder_int8": query(128),
    "e5_float16": passages(8, 64),
    "tf_resnet": noise("pixel_values", 1, 3, 224, 224),
    "tf_squad": passages(1, 128),
}
"""Models that Foldry gets without a sample, each with the input that it is raced on."""
