"""Sets up the process of a command that does jobs and then ends."""

import signal
import sys
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldry_cli.client import Client


class TerminatedError(KeyboardInterrupt):
    """SIGTERM arrived."""


def unwind_on_sigterm() -> None:
    """Treat it as Ctrl-C, so that jobs are cancelled and temporary files removed."""

    def stop(_number: int, _frame: FrameType | None) -> None:
        raise TerminatedError

    signal.signal(signal.SIGTERM, stop)


def connect(url: str) -> "Client":
    # httpx imports its own command line, and Rich and Click for it, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from foldry_cli.client import Client

    return Client(url)
