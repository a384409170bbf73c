"""Computes only what is read."""
