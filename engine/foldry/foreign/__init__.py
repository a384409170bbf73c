"""Formats other than ONNX that hold graphs: each is a reader and a writer around the graph IR."""
