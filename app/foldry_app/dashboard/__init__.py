"""The dashboard: modules that a browser loads as they are, and that use only the public API."""
