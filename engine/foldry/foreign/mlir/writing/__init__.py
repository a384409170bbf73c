"""From the graph IR to torch operators."""

from foldry.foreign.mlir.writing import elementwise, layers, layout  # noqa: F401
