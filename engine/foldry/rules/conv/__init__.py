"""Cheaper ways to compute convolutions."""
