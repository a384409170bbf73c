"""Replaces several operators with one."""
