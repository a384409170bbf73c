"""The API's memory and speed while it takes a large file."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.service.figures import Row, seconds_of
from benchmarks.service.running import Service

_SECONDS_BETWEEN_LOOKS = 0.01
_BLOCK_BYTES = 10**6
_BOUNDARY = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"


def uploads(service: Service, gigabytes: float) -> Iterator[Row]:
    blocks = max(1, round(gigabytes * 1e9 / _BLOCK_BYTES))

    def content() -> list[bytes]:
        return [os.urandom(_BLOCK_BYTES)] * blocks

    def raw() -> None:
        service.http.post("/v1/files", content=content())

    def form() -> None:
        head = (
            f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="model"; filename="m"\r\n\r\n'
        )
        service.http.post(
            "/v1/jobs",
            content=[head.encode(), *content(), f"\r\n--{_BOUNDARY}--\r\n".encode()],
            headers={"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"},
        )

    for name, send in (("raw", raw), ("in a form", form)):
        seconds, peak = _watch(psutil.Process(service.api.pid), send)
        what = f"The API's peak memory while it takes {gigabytes:g} GB, {name}"
        yield Row(what, f"{peak / 1e6:.0f} MB", "under 200 MB")
        yield Row("Its speed, until the file is on disk", f"{gigabytes * 1e3 / seconds:.0f} MB/s")


def _watch(process: psutil.Process, call: Callable[[], object]) -> tuple[float, int]:
    """The call's seconds, and the most resident bytes that the process had meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        seconds, peak = pool.submit(seconds_of, call), process.memory_info().rss
        while not seconds.done():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            peak = max(peak, process.memory_info().rss)
        return seconds.result(), peak
