"""The graph IR to subgraphs. What no rule has touched goes back as it came."""

from foldry.foreign.tflite.writing import elementwise, gru, layers, movement  # noqa: F401
