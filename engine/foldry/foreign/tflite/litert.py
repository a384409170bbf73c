"""LiteRT as a judge, in a process of its own."""

from collections.abc import Sequence
from functools import partial
from importlib.metadata import version

from foldry.foreign.program import CannotRunError
from foldry.foreign.tflite.running import Ends, interpret
from foldry.isolation import IsolatedError, isolated
from foldry.weights import Array

_SECONDS = 300


def name() -> str:
    return f"LiteRT {version('ai-edge-litert')}"


def run(
    content: bytes, signature: Ends | None, samples: Sequence[Sequence[Array]]
) -> list[list[Array]]:
    """Without a signature, the first subgraph runs."""
    try:
        return isolated(partial(interpret, content, signature, samples), _SECONDS)
    except IsolatedError as error:
        raise CannotRunError(str(error)) from None
