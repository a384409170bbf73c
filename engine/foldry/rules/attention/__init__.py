"""Attention, recognized by what it computes."""
