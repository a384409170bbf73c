"""Runs a Redis for one data folder: append-only, and on a socket that only this user can open."""

import fcntl
import logging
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
from foldry_store.upkeep import repeating
from foldry_workers.tether import tether

_LONGEST_SOCKET_PATH = 100
_SECONDS_FOR_LOCK = 2  # The Redis of a server that was just killed needs a moment to stop.
_SECONDS_BETWEEN_LOOKS = 1
_LOG = "redis.log"
_log = logging.getLogger(__name__)
_SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",  # Or a job that was accepted could be lost with Redis.
    "auto-aof-rewrite-min-size": "16mb",
    "save": "",
}


def usual_url(data_dir: Path) -> str:
    """Where the Redis of `data_dir` listens. A path too long for a socket is a link to it."""
    socket = _usual_socket(data_dir)
    return _url(socket.readlink() if socket.is_symlink() else socket)


@contextmanager
def running(data_dir: Path) -> Iterator[str]:
    """Yield the URL of a Redis that runs until the block ends or this process dies.

    If it dies first, it is started again.
    """
    socket = _usual_socket(data_dir)
    folder = socket.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        lock = stack.enter_context((folder / "lock").open("w")).fileno()
        _take(lock, data_dir)
        if len(os.fsencode(socket)) > _LONGEST_SOCKET_PATH:
            link = socket
            socket = Path(stack.enter_context(tempfile.TemporaryDirectory()), link.name)
            link.unlink(missing_ok=True)
            link.symlink_to(socket)
            stack.callback(link.unlink, missing_ok=True)
        (folder / _LOG).write_text("")
        run = stack.enter_context(ExitStack())
        process = run.enter_context(_started(folder, socket, lock))

        def restart_if_dead() -> None:
            nonlocal process
            if process.poll() is not None:
                _log.warning("Redis has died; starting it again")
                run.close()
                process = run.enter_context(_started(folder, socket, lock))

        with repeating(restart_if_dead, _SECONDS_BETWEEN_LOOKS):
            yield _url(socket)


@contextmanager
def _started(folder: Path, socket: Path, lock: int) -> Iterator[subprocess.Popen[bytes]]:
    settings = {**_SETTINGS, "unixsocket": str(socket)}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    with (
        (folder / _LOG).open("a") as log,
        subprocess.Popen(
            [find_redis().absolute(), *flags],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            pass_fds=[lock],  # The folder is in use for as long as Redis may write to it.
            start_new_session=True,  # Ctrl-C is for us: Redis has to stop last.
        ) as process,
        tether(process.pid, "TERM"),
    ):
        _wait_until_ready(process, _url(socket), folder / _LOG)
        yield process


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
