"""A function of loops as an ONNX model. Each store becomes operators on whole tensors."""

from foldry.loops.to_onnx.stores import to_onnx

__all__ = ["to_onnx"]
