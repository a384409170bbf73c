"""Tasks for a child process, which has to be able to import them."""

import errno
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from foldry_schemas.errors import FoldryError
from foldry_schemas.progress import Progress


def answer(progress):
    progress(Progress(stage="read", message="Reading"))
    return os.getpid()


def answer_slowly(_):
    time.sleep(0.6)
    return "done"


def refuse(_):
    raise FoldryError("invalid-model", "Not a model.")


def fail(_):
    raise FileNotFoundError(2, "No such file", "/private/path")


def save_to_a_full_disk(_):
    from foldry.formats.saving import save

    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with tempfile.TemporaryDirectory() as folder:
        save({Path(folder, "result.onnx"): write})


def die(_):
    signal.raise_signal(signal.SIGUSR1)


def hoard(_):
    hoarded = b"x" * 2**29
    time.sleep(len(hoarded))


def hang_with_a_helper(progress):
    helper = subprocess.Popen(["sleep", "600"])
    for pid in (os.getpid(), helper.pid):
        progress(Progress(stage="check", message=str(pid)))
    helper.wait()
