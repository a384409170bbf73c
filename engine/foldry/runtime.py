"""The one place that imports ONNX Runtime and opens its sessions."""

import ctypes
import os
import re
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import cache, partial
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foldry.adapters import Adapter, cuda_adapter, webgpu_adapter
from foldry.extras import require_extra
from foldry_schemas.errors import FoldryError

if TYPE_CHECKING:  # Importing pydantic would slow down every process that only runs a model.
    from foldry_schemas.options import Device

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
CPU_PROVIDER = "CPUExecutionProvider"
_GPU_PROVIDERS: dict["Device", tuple[str, dict[str, str]]] = {
    # TF32 would round the operands of every product to 10 bits.
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
    "webgpu": ("WebGpuExecutionProvider", {}),
}
_ALLOW_SOFTWARE = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"
_INSTALL_CUDA = (
    "pip uninstall onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]'"
)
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


@cache
def start_gpu(device: "Device") -> Adapter:
    """Make the device's provider available. A process cannot usefully fork after this."""
    return _start_cuda() if device == "cuda" else _start_webgpu()


def _start_cuda() -> Adapter:
    if _GPU_PROVIDERS["cuda"][0] not in ort.get_available_providers():
        raise unusable("cuda", f"This ONNX Runtime has no CUDA. Replace it with: {_INSTALL_CUDA}")
    if (adapter := cuda_adapter()) is None:
        raise unusable("cuda", "There is no NVIDIA GPU or driver. Docker needs --gpus all.")
    with redirect_stdout(StringIO()):
        ort.preload_dlls()  # Finds the CUDA libraries that pip has installed.
    return adapter


def _start_webgpu() -> Adapter:
    require_extra("webgpu", "onnxruntime_ep_webgpu", "--device webgpu")
    import onnxruntime_ep_webgpu

    if (adapter := webgpu_adapter()) is None:
        raise unusable("webgpu", "Vulkan finds no GPU. Install libvulkan1 and the GPU's driver.")
    if adapter.is_software and os.environ.get(_ALLOW_SOFTWARE) != "1":
        raise unusable(
            "webgpu",
            f"Vulkan has only {adapter.name}, which computes on the CPU. "
            f"Install the GPU's driver, or accept that with {_ALLOW_SOFTWARE}=1.",
        )
    # Without this the provider also hides wherever /sys does not list the GPU, as in containers.
    os.environ[_ALLOW_SOFTWARE] = "1"
    ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
    return adapter


def unusable(device: "Device", reason: str) -> FoldryError:
    return FoldryError("cannot-comply", f"--device {device} cannot be used here. {reason}")


def open_session(
    model: Path | bytes,
    *,
    optimized: bool,
    threads: int = 1,
    device: "Device" = "cpu",
    profile: Path | None = None,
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
    gpus = [] if device == "cpu" else [_GPU_PROVIDERS[device]]
    if gpus:
        start_gpu(device)
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # The fallback to another provider announces itself on standard output.
    session = ort.InferenceSession(
        model, options, providers=[*gpus, CPU_PROVIDER], enable_fallback=False
    )
    # The runtime only warns about a provider that does not start.
    if gpus and session.get_providers() == [CPU_PROVIDER]:
        way_out = f"Install its libraries with: {_INSTALL_CUDA}" * (device == "cuda")
        raise unusable(device, f"Its provider does not start. {way_out or 'Update the driver.'}")
    return session


def has_work_on_device(session: Session) -> bool:
    parts = session.get_provider_graph_assignment_info()
    return any(part.ep_name != CPU_PROVIDER for part in parts)


def bind(
    session: Session, feeds: Feeds, options: RunOptions | None = None
) -> Callable[[], list[Any]]:
    """A call that runs the session on these feeds, bfloat16 and float8 tensors included."""
    ends = (*session.get_inputs(), *session.get_overridable_initializers(), *session.get_outputs())
    if not any(end.type.startswith(_TYPES_THAT_NUMPY_LACKS) for end in ends):
        return partial(session.run, None, feeds, options)
    from onnx.helper import tensor_dtype_to_np_dtype  # Slow to import.

    def array_of(value: onnxruntime.OrtValue) -> NDArray[Any]:
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        dtype = tensor_dtype_to_np_dtype(value.element_type())
        return np.frombuffer(data, dtype).reshape(value.shape())

    values = {name: _value_of(array) for name, array in feeds.items()}
    return lambda: [array_of(v) for v in session.run_with_ort_values(None, values, options)]


def bind_for_timing(session: Session, feeds: Feeds, device: "Device") -> Callable[[], object]:
    """A call that leaves inputs and outputs on the device, and returns when the work is done."""
    ends = (*session.get_inputs(), *session.get_outputs())
    # Only tensors of numbers can be bound. An ordinary run copies its outputs, and so waits too.
    if device == "cpu" or not all(re.match(r"tensor\((?!string)", end.type) for end in ends):
        return bind(session, feeds)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, _value_of(array))  # Copies it to where it is read.
    binding.synchronize_inputs()
    homes = {
        output.name: "cpu" if memory.name == "Cpu" else device
        for output, memory in zip(
            session.get_outputs(), session.get_output_memory_infos(), strict=True
        )
    }
    fence = ort.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32), device)

    def call() -> object:
        # Bound afresh, or the last run's outputs would dictate the shapes of this one's.
        for name, home in homes.items():
            binding.bind_output(name, home)
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        # On WebGPU that returns at once. Reading any buffer back waits for the whole queue.
        return fence.numpy()

    return call


def _value_of(array: NDArray[Any]) -> onnxruntime.OrtValue:
    from onnx.helper import np_dtype_to_tensor_dtype  # Slow to import.

    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.asarray(array, order="C"), np_dtype_to_tensor_dtype(array.dtype)
    )


def explain(error: Exception) -> str:
    """The runtime's message on one line, without its status codes and file paths."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed: ?)?", "", text)
    return text[:400].rstrip(". ")
