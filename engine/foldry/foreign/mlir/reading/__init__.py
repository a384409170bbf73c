"""From torch operators to the graph IR."""

from foldry.foreign.mlir.reading import elementwise, layers, layout, reductions  # noqa: F401
