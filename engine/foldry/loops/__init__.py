"""Functions of nested loops over buffers, as TensorIR has them."""
