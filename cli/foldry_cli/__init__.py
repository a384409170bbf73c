"""The `foldry` command."""
