"""The documents that Foldry's parts and its users exchange."""
