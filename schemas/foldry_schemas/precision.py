"""What a search for cheaper arithmetic tried and kept."""

from foldry_schemas.base import Document


class Point(Document):
    """A model that was built, judged and timed."""

    layers: int
    """How many have lower precision; 0 is the exact result."""
    speedup: float
    """Over the original, from a few interleaved runs."""
    error: float | None
    """The largest on the samples, up to one that misses; None if shapes or finiteness changed."""
    expected_error: float | None
    """What the samples suggest that 199 in 200 inputs like them stay below, if all were run."""
    agreement: float | None = None
    """For logits: the share of rows with the original's top entry."""
    cosine: float | None = None
    """For other outputs: the mean cosine similarity of the rows, on the worst sample."""
    within_budget: bool
    chosen: bool = False


class LayerPrecision(Document):
    at: str
    operator: str
    variant: str | None = None
    """None for a layer that stays in float32."""
    reason: str | None = None
    """Why it does."""


class Precision(Document):
    calibration_samples: int
    judging_samples: int
    """Those that took no part in calibration."""
    points: list[Point]
    layers: list[LayerPrecision]
