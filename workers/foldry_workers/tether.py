"""Keeps a process from outliving this one."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

# `read` returns when the pipe closes, which the kernel sees to even after `kill -9`. A watchdog
# inside the process itself would not do: native code can hold the interpreter's lock for ever.
# It ignores SIGTERM, which a service manager may send to every process at once.
_WATCHDOG = 'trap "" TERM; read -r _; kill -s "$1" -- "-$2" || kill -s "$1" "$2"'


@contextmanager
def tether(pid: int, signal: Literal["TERM", "KILL"]) -> Iterator[None]:
    """Signal `pid`, and the process group it leads, when the block ends or this process dies."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "foldry-tether", signal, str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield
