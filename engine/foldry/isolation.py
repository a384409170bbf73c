"""Calls in a process of their own, for native code that may crash or never finish."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


class IsolatedError(Exception):
    """The call raised, crashed or took too long. The message says which."""


def isolated(
    call: Callable[[], _T], seconds: float | None, environment: Mapping[str, str] | None = None
) -> _T:
    """`call` is a module's function, or a `partial` of one.

    Unlike multiprocessing, this does not import the caller's `__main__` again.
    """
    path = os.pathsep.join(filter(None, sys.path))
    with tempfile.TemporaryDirectory(prefix="foldry-") as folder:
        answer = Path(folder, "answer")
        try:
            child = subprocess.run(
                [sys.executable, "-P", __file__, answer],
                input=pickle.dumps(call),
                capture_output=True,
                env={**os.environ, "PYTHONPATH": path, **(environment or {})},
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise IsolatedError(f"it took more than {seconds:.0f} s") from None
        if child.returncode:
            said = "".join(child.stderr.decode(errors="replace").strip().splitlines()[-1:])
            raise IsolatedError(f"it ended with status {child.returncode}: {said[:300]}")
        result: _T = pickle.loads(answer.read_bytes())
        return result


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))
