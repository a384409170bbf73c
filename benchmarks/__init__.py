"""Foldry beside its peers: speed of the results, cost of getting them, and scaling."""
