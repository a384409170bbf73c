"""Cheaper matrix products."""
