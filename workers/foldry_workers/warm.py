"""Imported once by the process that jobs are forked from, so that a small job starts at once."""

import pkgutil
import signal
from importlib import import_module

# Before anything slow: Ctrl-C during start-up is to end this process without a traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)

# The engine imports its heavy parts only when a job reaches them.
for module in pkgutil.walk_packages(import_module("foldry").__path__, "foldry."):
    import_module(module.name)
import_module("foldry_workers.tasks")
import_module("foldry_store.records").Success.model_rebuild()
