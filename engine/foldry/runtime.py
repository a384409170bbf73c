"""The one place that imports ONNX Runtime and opens its sessions."""

import os
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

Session = ort.InferenceSession
NAME = f"onnxruntime {ort.__version__}"
_FATAL_ONLY = 4


def open_session(model: Path | bytes, *, optimized: bool, threads: int = 1) -> Session:
    """Load a model with the runtime's own optimizations all on or all off."""
    options = ort.SessionOptions()
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimized else levels.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Idle threads that spin would take the cores from the next session in an interleaved run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
