"""The inputs to time a model at."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import onnx_ir as ir

from foldry import runtime
from foldry.checking.inputs.generator import Generator
from foldry.checking.inputs.search import Search
from foldry.checking.reference import patience, run_given
from foldry.checking.running import RejectedError, Runner
from foldry.checking.staging import Stage
from foldry.runtime import Feeds
from foldry_schemas.options import Options


def timing_feeds(
    model: ir.Model, samples: Sequence[Feeds], options: Options, scratch: Path
) -> tuple[Feeds | None, str | None]:
    """The user's first sample, else generated inputs, else None; and a note for the report."""
    generator = Generator(model, samples, options.shape)
    with closing(Stage(model, scratch)) as stage:
        seconds, threads = patience(model, stage), runtime.threads_for(options.threads)
        try:
            with stage.file(model) as path:
                outputs = {str(value.name): str(value.name) for value in model.graph.outputs}
                runner = Runner(
                    path, outputs, optimized=True, threads=threads, device=options.device
                )
            if samples and options.device != "cpu":
                runner.run(samples[0], math.inf)  # A failure may be the device's, not the sample's.
                return samples[0], None
            if samples:
                return run_given(runner, samples[0], 1).feeds, None
            search = Search(generator, lambda feeds: runner.run(feeds, seconds))
            feeds = search.typical()
        except RejectedError as error:
            fault = "does not load" if options.device == "cpu" else f"on {options.device} fails on"
            return None, f"Not timed, because ONNX Runtime {fault} the original: {error}."
    if feeds is None:
        return None, (
            f"Not timed, because the model runs on none of the generated inputs: "
            f"{search.failure}. Give a sample with --inputs."
        )
    return feeds, "Timed on generated inputs; --inputs times your own, and --shape your sizes."
