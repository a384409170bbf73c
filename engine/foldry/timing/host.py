"""The machine that timings were taken on."""

import platform
from pathlib import Path

from foldry import runtime
from foldry_schemas.options import Device
from foldry_schemas.report import Host


def describe_host(device: Device, threads: int) -> Host:
    return Host(
        device=device,
        processor=kernel_field("cpuinfo", "model name") or platform.machine(),
        threads=threads,
        runtime=runtime.NAME,
        system=f"{platform.system()} {platform.machine()}",
    )


def kernel_field(file: str, name: str) -> str | None:
    """A value from one of Linux's files under /proc; None on other systems."""
    path = Path("/proc", file)
    for line in path.read_text().splitlines() if path.exists() else ():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None
