"""The machine that timings were taken on."""

import platform
import re
from functools import cache
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from foldry import runtime
from foldry_schemas.options import Device
from foldry_schemas.report import Host


def describe_host(device: Device, threads: int) -> Host:
    """Raises `FoldryError` unless the device really computes."""
    return Host(
        device=device,
        processor=_processor() if device == "cpu" else working_gpu(device),
        threads=threads,
        runtime=runtime.NAME,
        system=f"{platform.system()} {platform.machine()}",
    )


@cache
def working_gpu(device: Device) -> str:
    """The GPU's name, once it has run a model."""
    adapter = runtime.start_gpu(device)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, 1, 1]) for name in "xy")
    # A convolution needs the most libraries, and CUDA loads them only on first use.
    graph = helper.make_graph([helper.make_node("Conv", ["x", "x"], ["y"])], "square", [x], [y])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    try:
        session = runtime.open_session(model.SerializeToString(), optimized=True, device=device)
        runtime.bind_for_timing(session, {"x": np.ones((1, 1, 1, 1), np.float32)}, device)()
    except runtime.ERRORS as error:
        reason = f"{adapter.name} fails: {runtime.explain(error)}. Check its driver and libraries."
        raise runtime.unusable(device, reason) from None
    if adapter.is_software:
        return f"{adapter.name}, a software adapter on the CPU {_processor()}"
    return adapter.name


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return name[1] if name else platform.machine()
