"""The service under load, with real processes."""
