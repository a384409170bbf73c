"""Operators spelled out in simpler ones. These rules run only on request."""
