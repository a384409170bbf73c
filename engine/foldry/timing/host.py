"""The machine that timings were taken on."""

import platform
import re
from pathlib import Path

from foldry import runtime
from foldry_schemas.options import Device
from foldry_schemas.report import Host


def describe_host(device: Device, threads: int) -> Host:
    return Host(
        device=device,
        processor=_processor(),
        threads=threads,
        runtime=runtime.NAME,
        system=f"{platform.system()} {platform.machine()}",
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return name[1] if name else platform.machine()
