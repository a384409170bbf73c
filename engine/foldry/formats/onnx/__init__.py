"""ONNX, as protobuf and as text."""
