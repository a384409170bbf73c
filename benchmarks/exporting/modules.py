"""The PyTorch modules that are exported."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from transformers import DynamicCache


class MainResult(nn.Module):
    """Gives a Transformers model positional inputs and a single output."""

    def __init__(self, model: nn.Module, keywords: Iterable[str]) -> None:
        super().__init__()
        self.model = model
        self.keywords = tuple(keywords)

    def forward(self, *inputs: Tensor) -> Tensor:
        named = {keyword: inputs[place] for place, keyword in enumerate(self.keywords)}
        result: Tensor = self.model(**named)[0]
        return result


class DecoderStep(nn.Module):
    """Takes and returns each layer's keys and values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, attention_mask=mask, past_key_values=cache, use_cache=True)[0]
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Detections(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(image)
        return found.logits, found.pred_boxes


class MeanPooled(nn.Module):
    """A sentence embedding: the mean over the real tokens, at unit length."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        tokens = self.encoder(input_ids=ids, attention_mask=mask)[0]
        weights = mask.unsqueeze(-1).expand(tokens.size()).float()
        mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return nn.functional.normalize(mean, dim=1)


class HandWrittenGru(nn.Module):
    """A GRU as a Python loop over time, which is how custom cells reach ONNX."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.input_gates = nn.Linear(features, 3 * units)
        self.hidden_gates = nn.Linear(units, 3 * units)

    def forward(self, frames: Tensor) -> Tensor:
        hidden = torch.zeros(frames.size(1), self.units)
        for time in range(frames.size(0)):
            seen_r, seen_z, seen_n = self.input_gates(frames[time]).chunk(3, dim=1)
            held_r, held_z, held_n = self.hidden_gates(hidden).chunk(3, dim=1)
            r = (seen_r + held_r).sigmoid()
            z = (seen_z + held_z).sigmoid()
            hidden = (1 - z) * (seen_n + r * held_n).tanh() + z * hidden
        return hidden
