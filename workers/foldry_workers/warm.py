"""Imported once by the process that jobs are forked from, so that a small job starts at once."""

import importlib
import pkgutil

import foldry
from foldry_store.records import Success
from foldry_workers import tasks  # noqa: F401

# The engine imports its heavy parts only when a job reaches them.
for module in pkgutil.walk_packages(foldry.__path__, "foldry."):
    importlib.import_module(module.name)
Success.model_rebuild()
