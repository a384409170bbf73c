"""Types, symbolic shapes and the contents of shape tensors, inferred node by node."""

from foldry.shapes import control, elementwise, movement, neural  # noqa: F401
from foldry.shapes.inference import Inference, untied_dimensions

__all__ = ["Inference", "untied_dimensions"]
