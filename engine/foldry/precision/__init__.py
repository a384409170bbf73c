"""`--max-error`: cheaper arithmetic in the layers where it gains most and harms least."""
