"""Leaves out the padded tokens of a batch, where they cannot reach an output."""
