"""Subgraphs to the graph IR. Each operator's translation stands alone; rules tidy up between."""

from foldry.foreign.tflite.reading import elementwise, layers, movement, recurrent  # noqa: F401
