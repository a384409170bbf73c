"""Runs a Redis for one data folder: append-only, and on a socket that only this user can open."""

import fcntl
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from foldry_cli.redis_program import find_redis
from foldry_schemas.problem import ServiceError
from foldry_store.connection import UNREACHABLE, connect
from foldry_workers.tether import tether

_LONGEST_SOCKET_PATH = 100
_SECONDS_FOR_LOCK = 2  # The Redis of a server that was just killed needs a moment to stop.
_SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "auto-aof-rewrite-min-size": "16mb",
    "save": "",
}


def usual_url(data_dir: Path) -> str:
    """Where the Redis of `data_dir` listens, unless the path is too long for a socket."""
    return _url(_usual_socket(data_dir))


@contextmanager
def running(data_dir: Path) -> Iterator[str]:
    """Yield the URL of a Redis that runs until the block ends or this process dies."""
    socket = _usual_socket(data_dir)
    folder = socket.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    log = folder / "redis.log"
    with ExitStack() as stack:
        lock = stack.enter_context((folder / "lock").open("w")).fileno()
        _take(lock, data_dir)
        if len(os.fsencode(socket)) > _LONGEST_SOCKET_PATH:
            socket = Path(stack.enter_context(tempfile.TemporaryDirectory()), socket.name)
        settings = {**_SETTINGS, "unixsocket": str(socket)}
        flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
        process = subprocess.Popen(
            [find_redis().absolute(), *flags],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            pass_fds=[lock],  # The folder is in use for as long as Redis may write to it.
            start_new_session=True,  # Ctrl-C is for us: Redis has to stop last.
        )
        stack.callback(process.wait)
        stack.enter_context(tether(process.pid, "TERM"))
        _wait_until_ready(process, _url(socket), log)
        yield _url(socket)


def _usual_socket(data_dir: Path) -> Path:
    return data_dir.absolute() / "redis" / "socket"


def _url(socket: Path) -> str:
    return f"unix://{quote(str(socket))}"


def _take(lock: int, data_dir: Path) -> None:
    deadline = time.monotonic() + _SECONDS_FOR_LOCK
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.05)
    raise ServiceError(
        "unavailable",
        f"Another `foldry serve` is using {data_dir}; stop it, or choose another --data-dir.",
    )


def _wait_until_ready(process: subprocess.Popen[bytes], url: str, log: Path) -> None:
    with connect(url) as client:
        while process.poll() is None:
            with suppress(*UNREACHABLE):
                client.ping()
                return
            time.sleep(0.02)
    raise ServiceError("unavailable", f"Redis did not start; {log} says why.")
