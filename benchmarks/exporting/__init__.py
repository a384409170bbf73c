"""Exports the corpus. Runs in the peers' environment, which has PyTorch."""
