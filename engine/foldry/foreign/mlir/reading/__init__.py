"""From torch operators to the graph IR."""

from foldry.foreign.mlir.reading import elementwise, layers, layout, norms, reductions  # noqa: F401
