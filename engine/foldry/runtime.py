"""The one place that imports ONNX Runtime and opens its sessions."""

import ctypes
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

ort = onnxruntime
Session: TypeAlias = onnxruntime.InferenceSession
RunOptions: TypeAlias = onnxruntime.RunOptions
Feeds = Mapping[str, Any]
"""Values by input name: arrays, or lists of arrays for sequences."""

NAME = f"onnxruntime {ort.__version__}"
ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,
    *(
        member
        for member in vars(ort.capi.onnxruntime_pybind11_state).values()
        if isinstance(member, type) and issubclass(member, Exception)
    ),
)
"""What the runtime raises for a model that it cannot load or run."""
_FATAL_ONLY = 4
_TYPES_THAT_NUMPY_LACKS = ("tensor(bfloat16", "tensor(float8")

# Some kernels and the model loader log through the process's logger, not the session's.
ort.set_default_logger_severity(_FATAL_ONLY)


def available_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def threads_for(requested: int | None) -> int:
    return requested or available_cores()


def open_session(
    model: Path | bytes, *, optimized: bool, threads: int = 1, profile: Path | None = None
) -> Session:
    """Load a model with the runtime's own optimizations all on or all off.

    With `profile`, runs are recorded in a file whose name starts with that path.
    """
    options = ort.SessionOptions()
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimized else levels.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Idle threads that spin would take the cores from the next session in an interleaved run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    # The fallback to another provider announces itself on standard output.
    return ort.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def bind(
    session: Session, feeds: Feeds, options: RunOptions | None = None
) -> Callable[[], list[Any]]:
    """A call that runs the session on these feeds, bfloat16 and float8 tensors included."""
    ends = (*session.get_inputs(), *session.get_overridable_initializers(), *session.get_outputs())
    if not any(end.type.startswith(_TYPES_THAT_NUMPY_LACKS) for end in ends):
        return partial(session.run, None, feeds, options)
    from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype  # Slow to import.

    def array_of(value: onnxruntime.OrtValue) -> NDArray[Any]:
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        dtype = tensor_dtype_to_np_dtype(value.element_type())
        return np.frombuffer(data, dtype).reshape(value.shape())

    values = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            np.asarray(array, order="C"), np_dtype_to_tensor_dtype(array.dtype)
        )
        for name, array in feeds.items()
    }
    return lambda: [array_of(v) for v in session.run_with_ort_values(None, values, options)]


def explain(error: Exception) -> str:
    """The runtime's message on one line, without its status codes and file paths."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed: ?)?", "", text)
    return text[:400].rstrip(". ")
