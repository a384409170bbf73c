"""MLIR in the torch dialect."""
