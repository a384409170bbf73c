"""`--min-speedup`: a result that is not fast enough fails the build."""

import argparse
import math

from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.problem import Problem
from foldry_schemas.report import Report


def add_gate_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-speedup",
        type=_ratio,
        metavar="X",
        help="Write no result, and exit with 6, unless it measures at least X times as fast.",
    )


def require_timing(least: float | None, options: Options) -> None:
    if least is not None and options.no_benchmark:
        raise FoldryError(
            "invalid-options", "--min-speedup needs timings; leave out it or --no-benchmark."
        )


def shortfall(least: float | None, report: Report) -> Problem | None:
    if least is None or (report.timing and report.timing.speedup.ratio >= least):
        return None
    found = (
        f"The speedup is {math.floor(report.timing.speedup.ratio * 1000) / 1000:g}x"
        if report.timing
        else "This model could not be timed"
    )
    return Problem.of(
        "too-slow", f"{found}, and --min-speedup asks for {least:g}x. No result was written."
    )


def _ratio(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"write {text!r} as a ratio above 0, such as 1.2")
