"""What a format provides, so that the graph passes can work on its files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import onnx_ir as ir

from foldry.isolation import IsolatedError, isolated
from foldry.sites import Site
from foldry.weights import Array
from foldry_schemas.options import Format, Options

_T = TypeVar("_T")


class UnwritableError(Exception):
    """Why the format cannot express a rewritten function."""


class CannotRunError(Exception):
    """Why the format's own runtime does not run a function."""


def run_isolated(call: Callable[[], _T], seconds: float) -> _T:
    """Call a format's own runtime, which may crash or never finish."""
    try:
        return isolated(call, seconds)
    except IsolatedError as error:
        raise CannotRunError(str(error)) from None


class Program(ABC):
    """A file, with each function that Foldry can follow translated to the graph IR."""

    format: Format
    functions: dict[str, ir.Model]
    """Inputs and outputs are in the function's own order. The job leaves these unchanged."""
    left_out: Collection[str] = ()
    """The names of the other functions. The notes say why Foldry does not follow them."""
    notes: list[str]
    near_misses: dict[Site, str]
    """Rewrites that the reader already knows to be impossible, with the reasons."""
    shortens_in_writing = False
    """Whether writing a function may merge operators, even if no rule has changed it."""

    @classmethod
    @abstractmethod
    def read(cls, path: Path, options: Options) -> Self:
        """`options.to` is the format that will be written, if it is another."""

    @abstractmethod
    def objection(self, node: ir.Node) -> str | None:
        """Why the result's format cannot hold a node that a rule has made, if it cannot."""

    @abstractmethod
    def write(self, changed: Mapping[str, ir.Model]) -> bytes:
        """The file with these functions replaced, and all else as it came."""

    @abstractmethod
    def operators(self, function: str | None = None) -> Counter[str]:
        """The format's own operators, without constants, in one function or in the file."""

    @property
    @abstractmethod
    def weight_bytes(self) -> int: ...

    @property
    @abstractmethod
    def runtime(self) -> str:
        """The name and version of what `run` uses."""

    @abstractmethod
    def run(self, function: str, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        """The outputs for each sample's inputs, from the format's own runtime.

        Raises `CannotRunError`, also where that runtime is not installed.
        """
