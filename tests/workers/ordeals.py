"""Tasks for a child process, which has to be able to import them."""

import os
import signal
import subprocess
import time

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
