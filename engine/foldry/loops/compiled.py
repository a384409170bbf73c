"""A program that builds two functions with TVM and races them.

It has a process of its own, because TVM may crash or never finish.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from foldry.loops.arithmetic import Array
from foldry.loops.harmless import NAME
from foldry.startup import import_graph_library

_SECONDS = 3.0


@dataclass(frozen=True)
class Task:
    scripts: tuple[str, str]
    arguments: list[Array]
    is_buffer: list[bool]
    written: list[int]
    """The positions of the arguments that are restored before each call."""


@dataclass(frozen=True)
class Outcome:
    results: tuple[list[Array], list[Array]]
    seconds: tuple[list[float], list[float]]
    runtime: str


def run(task: Task) -> Outcome:
    import_graph_library()
    from foldry.timing import race

    tvm = import_module("tvm")
    before, after = (
        tvm.compile(tvm.script.from_source(script), target="llvm").jit()[NAME]
        for script in task.scripts
    )
    values = [
        tvm.runtime.tensor(array) if is_buffer else array.item()
        for array, is_buffer in zip(task.arguments, task.is_buffer, strict=True)
    ]

    def restore() -> None:
        for position in task.written:
            values[position].copyfrom(task.arguments[position])

    def results(function: Any) -> list[Array]:
        restore()
        function(*values)
        return [values[n].numpy() if n in task.written else a for n, a in enumerate(task.arguments)]

    times = race(lambda: before(*values), lambda: after(*values), _SECONDS, restore)
    runtime = f"tvm {tvm.__version__}"
    return Outcome((results(before), results(after)), (times.before, times.after), runtime)
