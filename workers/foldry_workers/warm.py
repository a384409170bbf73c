"""Imported once by the process that jobs are forked from, so that a small job starts at once."""

import gc
import pkgutil
import signal
from importlib import import_module
from typing import Any

# Before anything slow: Ctrl-C during start-up is to end this process without a traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)
# Jobs inherit this. systemd signals every process at once, and a job is to outlast the drain.
signal.signal(signal.SIGTERM, signal.SIG_IGN)

# The engine imports its heavy parts only when a job reaches them.
# A format's own libraries are left out: they may be missing, and most jobs do not need them.
_OF_OTHER_FORMATS = "foldry.foreign."


def _import_all(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            import_module(module.name)
        elif not module.name.startswith(_OF_OTHER_FORMATS):
            _import_all(module.name)


def _build_all(document: Any) -> None:
    document.model_rebuild()
    for kind in document.__subclasses__():
        _build_all(kind)


_import_all("foldry")
import_module("foldry_workers.tasks")
# Each of these is otherwise set up on its first use, which would be in every job.
_build_all(import_module("foldry_schemas.base").Document)
import_module("foldry.catalog").catalog()
import_module("numpy.ma")
import_module("onnx.defs").has("Add")
gc.freeze()  # A job's collections would copy each page that they look at.
