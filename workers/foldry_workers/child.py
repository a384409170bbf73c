"""Runs a task in a child process, so that no crash, hang or leak in it can harm the worker."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar, cast

import psutil
from pydantic import ByteSize

from foldry_schemas.errors import FoldryError
from foldry_schemas.problem import NO_MEMORY, ServiceError
from foldry_schemas.progress import Progress
from foldry_store.blobs import DISK_FULL
from foldry_workers.tether import tether

T = TypeVar("T")
OnProgress = Callable[[Progress], None]
StillWanted = Callable[[], bool]

_CHECK_SECONDS = 0.25
_CONTEXT = multiprocessing.get_context("forkserver")
_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The task was ended because its result is no longer wanted."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory: ByteSize


def preload(module: str) -> None:
    """Import `module` once, in the process that the children are forked from."""
    # That process starts as `python -c`, which would import from the current folder first.
    os.environ["PYTHONSAFEPATH"] = "1"
    _CONTEXT.set_forkserver_preload([module])


def run_in_child(
    task: Callable[[OnProgress], T], on_progress: OnProgress, limits: Limits, wanted: StillWanted
) -> T:
    """Return what `task` returns. However it fails, raise a `ServiceError` with the cause."""
    ours, theirs = _CONTEXT.Pipe()
    process = _CONTEXT.Process(target=_child_main, args=(theirs,))
    with ours:
        with theirs:
            process.start()
        assert process.pid is not None
        try:
            with tether(process.pid, "KILL"):
                ours.send(task)  # Only now, so that no task ever runs without its tether.
                return cast(T, _supervise(process.pid, ours, on_progress, limits, wanted))
        except (EOFError, ConnectionError):
            process.join()
            raise _explain_death(process.exitcode) from None


def _supervise(
    pid: int, pipe: Connection, on_progress: OnProgress, limits: Limits, wanted: StillWanted
) -> Any:
    deadline = time.monotonic() + limits.seconds
    while wanted():
        if pipe.poll(_CHECK_SECONDS):
            match pipe.recv():
                case Progress() as progress:
                    on_progress(progress)
                case ServiceError() as error:
                    raise error
                case result:
                    return result
        elif (memory := _memory_in_use(pid)) is None:
            if not pipe.poll():  # It may have answered and ended just now.
                raise EOFError
        elif memory > limits.memory:
            raise ServiceError(
                "out-of-memory",
                f"The job needed more than {limits.memory.human_readable()} of memory. "
                "Use smaller samples or shapes, or raise the worker's FOLDRY_JOB_MEMORY.",
            )
        if time.monotonic() > deadline:
            raise ServiceError(
                "timed-out",
                f"The job took more than {limits.seconds:g} s. "
                "Use smaller samples or shapes, or raise the worker's FOLDRY_JOB_SECONDS.",
            )
    raise StoppedError


def _memory_in_use(pid: int) -> int | None:
    """Resident bytes of a process and its descendants, without mapped files such as weights."""
    try:
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return None
    total = 0
    for process in family:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def _explain_death(exit_code: int | None) -> ServiceError:
    if exit_code == -signal.SIGKILL:
        return ServiceError(
            "out-of-memory",
            "The job's process was killed (SIGKILL), as the system does when memory runs out. "
            "Use smaller samples or shapes, or a worker with more memory.",
        )
    signalled = exit_code is not None and exit_code < 0
    cause = signal.strsignal(-(exit_code or 0)) if signalled else f"exit code {exit_code}"
    return ServiceError(
        "crashed",
        f"The job's process died ({cause}). Check that the original model runs in ONNX Runtime; "
        "if it does, this is a bug in Foldry.",
    )


def _child_main(pipe: Connection) -> None:
    os.setsid()  # Out of Ctrl-C's reach, and in one group with whatever the task starts.
    with suppress(OSError):  # When memory runs out, Linux is to pick this process, not Redis.
        Path("/proc/self/oom_score_adj").write_text("1000")
    task = pipe.recv()
    try:
        pipe.send(task(pipe.send))
    except FoldryError as error:
        own = ServiceError(error.code, error.message)
        pipe.send(_full_disk(error.__cause__) or own)
    except MemoryError:
        pipe.send(ServiceError("out-of-memory", NO_MEMORY))
    except Exception as error:
        _log.exception("A job failed unexpectedly")
        pipe.send(explain_unexpected(error))


def _full_disk(error: BaseException | None) -> ServiceError | None:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return ServiceError(
            "unavailable", "The worker's disk or the file store is full; free space, and try again."
        )
    return None


def explain_unexpected(error: Exception) -> ServiceError:
    if full := _full_disk(error):
        return full
    # An OSError's full text would show the caller the server's paths.
    cause = error.strerror if isinstance(error, OSError) and error.strerror else error
    return ServiceError(
        "internal-error", f"{type(error).__name__}: {cause}. The worker's log has the details."
    )
