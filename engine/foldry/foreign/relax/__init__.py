"""Relax as TVMScript text. Reading walks Python's syntax tree and executes nothing."""
