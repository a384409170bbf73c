"""One module for each command, with `configure(parser)` and `run(arguments)`.

What is slow to import is imported in `run`, so that `--help` answers at once.
"""
