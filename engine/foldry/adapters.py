"""Asks the drivers which GPU a provider gets, as ONNX Runtime does not tell."""

import ctypes
import platform
from dataclasses import dataclass

_NAME_BYTES = 256
_INSTANCE_CREATE_INFO = 1
_DISCRETE, _INTEGRATED, _VIRTUAL, _OTHER, _PROCESSOR = _BY_SPEED = 2, 1, 3, 0, 4
"""Vulkan's kinds of device, in the order in which WebGPU prefers them."""


@dataclass(frozen=True)
class Adapter:
    name: str
    is_software: bool = False
    """Whether the driver only imitates a GPU, on the processor."""


class _VulkanProperties(ctypes.Structure):
    _fields_ = (
        ("versions_and_ids", ctypes.c_uint32 * 4),
        ("kind", ctypes.c_uint32),
        ("name", ctypes.c_char * _NAME_BYTES),
        ("room_for_the_rest", ctypes.c_uint64 * 128),
    )


def cuda_adapter() -> Adapter | None:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""
    if (driver := _library("libcuda.so.1")) is None:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(_NAME_BYTES)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    return None if failed else Adapter(name.value.decode(errors="replace"))


def webgpu_adapter() -> Adapter | None:
    if platform.system() == "Darwin":
        return Adapter("Apple GPU")
    best = min(_vulkan_devices(), key=lambda device: _BY_SPEED.index(device.kind), default=None)
    if best is None:
        return None
    return Adapter(best.name.decode(errors="replace"), is_software=best.kind == _PROCESSOR)


def _vulkan_devices() -> list[_VulkanProperties]:
    vulkan, instance = _library("libvulkan.so.1"), ctypes.c_void_p()
    request = (ctypes.c_uint32 * 16)(_INSTANCE_CREATE_INFO)  # All its other fields are optional.
    if vulkan is None or vulkan.vkCreateInstance(request, None, ctypes.byref(instance)):
        return []
    # The instance is kept: some drivers do not survive being unloaded and loaded again.
    count = ctypes.c_uint32()
    vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), None)
    handles = (ctypes.c_void_p * count.value)()
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles):
        return []
    devices = [_VulkanProperties() for _ in handles]
    for handle, device in zip(handles, devices, strict=True):
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), ctypes.byref(device))
    return devices


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
