"""The original and the result, compiled by TVM for the CPU and timed in turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from foldry import runtime
from foldry.extras import install_command, is_installed
from foldry.formats import tvmscript
from foldry.isolation import IsolatedError, isolated
from foldry.loops import compiled, samples
from foldry.loops.arithmetic import Array
from foldry.loops.evaluation import evaluate
from foldry.loops.harmless import harmless
from foldry.loops.ir import Buffer, Function, Module
from foldry.loops.traversal import written
from foldry.timing import Race
from foldry.timing.host import describe_host
from foldry.timing.race import measurement
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.report import Measurement, Timing

INSTALL = f"TensorIR is timed with TVM. Install it with: {install_command('tvm')}"
_MOST_SECONDS = 120


class UntimedError(Exception):
    """Why a function has no timings."""


@dataclass(frozen=True)
class Timed:
    race: Race
    results: tuple[list[Array], list[Array]]
    """What the compiled original and the compiled result leave in their arguments."""
    input_shapes: dict[str, list[int]]
    runtime: str


def has_tvm() -> bool:
    return is_installed("tvm")


def safe_arguments(
    functions: Sequence[Function], feeds: Sequence[samples.Feeds], options: Options
) -> list[Array]:
    """Arguments on which the functions stay within their buffers: compiled code does not look."""
    reason = ""
    for draw in samples.DRAWS:
        try:
            feed = feeds[0] if feeds else {}
            found = samples.arguments(functions[0], feed, options.shape, samples.TIMED_SIZES, draw)
            for function in functions:
                evaluate(function, found)
            return found
        except FoldryError as error:
            reason = error.message
            if error.code == "limit-exceeded":
                break
    raise UntimedError(reason)


def time_both(before: Function, after: Function, arguments: list[Array], options: Options) -> Timed:
    first, second = (tvmscript.write(Module((harmless(each),))) for each in (before, after))
    changed, parameters = written(before), before.parameters
    task = compiled.Task(
        (first, second),
        arguments,
        [isinstance(parameter, Buffer) for parameter in parameters],
        [n for n, parameter in enumerate(parameters) if parameter in changed],
    )
    environment = {"TVM_NUM_THREADS": str(runtime.threads_for(options.threads))}
    try:
        outcome = isolated(partial(compiled.run, task), _MOST_SECONDS, environment)
    except IsolatedError as error:
        raise UntimedError(f"TVM failed: {error}.") from None
    shapes = {p.name: list(array.shape) for p, array in zip(parameters, arguments, strict=True)}
    return Timed(Race(*outcome.seconds), outcome.results, shapes, outcome.runtime)


def timing_of(functions: Mapping[str, Timed], options: Options) -> Timing:
    """A round is one call of each function."""
    races = {name: timed.race for name, timed in functions.items()}
    before = {name: race.before for name, race in races.items()}
    after = {name: race.after for name, race in races.items()}
    total = Race(_totals(before), _totals(after))
    host = describe_host("cpu", runtime.threads_for(options.threads))  # TVM compiles for the CPU.
    return Timing(
        host=host.model_copy(update={"runtime": next(iter(functions.values())).runtime}),
        input_shapes={
            f"{function}.{name}" if len(functions) > 1 else name: shape
            for function, timed in functions.items()
            for name, shape in timed.input_shapes.items()
        },
        rounds=len(total.before),
        before=_measurement(before),
        after=_measurement(after),
        speedup=total.speedup,
    )


def _totals(seconds: Mapping[str, list[float]]) -> list[float]:
    return [sum(each) for each in zip(*seconds.values(), strict=False)]


def _measurement(seconds: Mapping[str, list[float]]) -> Measurement:
    by_function = {name: 1000 * float(np.median(each)) for name, each in seconds.items()}
    return measurement(_totals(seconds), operator_ms=by_function)
