"""Generated inputs that exercise a model."""
