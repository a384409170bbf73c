"""Computes ahead of time what does not depend on the inputs, and removes what does nothing."""
