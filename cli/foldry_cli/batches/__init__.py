"""The parts of `foldry batch`."""
