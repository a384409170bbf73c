"""`foldry optimize`: one job, here or on a server."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from foldry_cli.failures import as_text, exit_code
from foldry_cli.flags import add_job_flags, given_options
from foldry_cli.gate import require_timing, shortfall
from foldry_cli.outcome import Outcome
from foldry_cli.outputs import check_writable
from foldry_cli.process import connect, unwind_on_sigterm
from foldry_cli.reports import Save, write_report
from foldry_cli.summary import summarize
from foldry_cli.terminal import complain, print_document, status_line
from foldry_schemas.errors import ErrorCode, FoldryError
from foldry_schemas.options import Options
from foldry_schemas.problem import ServiceError
from foldry_schemas.report import Report

Show = Callable[[str], None]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        type=Path,
        metavar="IN",
        help="An ONNX model or a zip of it, TFLite, Circle, MLIR, TVMScript, or index expressions.",
    )
    add("-o", "--output", type=Path, metavar="OUT", required=True, help="Where the result goes.")
    add(
        "--report",
        type=Path,
        metavar="R.json",
        help="Also write the full report; R.html is a page.",
    )
    add("--json", action="store_true", help="Print the outcome, or the error, as JSON.")
    add_job_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from foldry.formats import format_for

    unwind_on_sigterm()
    _check_paths(arguments)
    options = Options.parse({"to": format_for(arguments.output), **given_options(arguments)})
    require_timing(arguments.min_speedup, options)
    with status_line() as show:
        outcome = (_on_server if arguments.server else _here)(arguments, options, show)
    if arguments.json:
        print_document(outcome.model_dump_json(indent=2) + "\n")
    else:
        assert outcome.report is not None
        print(summarize(outcome.report, outcome.files, cached=outcome.cached), flush=True)
    if outcome.error:
        complain(outcome.error.detail)
        return exit_code(outcome.error.code)
    return 0


def _check_paths(arguments: argparse.Namespace) -> None:
    model, out, report = arguments.model, arguments.output, arguments.report
    _check_readable(model, "invalid-model")
    for sample in arguments.inputs:
        _check_readable(sample, "invalid-inputs")
    check_writable(out)
    if report:
        check_writable(report)
        if report.resolve() in {path.resolve() for path in (model, out, *arguments.inputs)}:
            raise FoldryError("invalid-options", f"--report would overwrite {report}; rename it.")


def _check_readable(path: Path, code: ErrorCode) -> None:
    if not path.is_file():
        raise FoldryError(code, f"There is no file {path}; check the path.")


def _conclude(arguments: argparse.Namespace, report: Report, save: Save) -> Outcome:
    """The result is written last, so that a build tool finds it only after a success."""
    if arguments.report:
        write_report(arguments.report, report, arguments.model, save)
    if error := shortfall(arguments.min_speedup, report):
        return Outcome(status="failed", report=report, error=error)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    files = [as_text(str(file)) for file in save(arguments.output)]
    return Outcome(status="succeeded", report=report, files=files)


def _here(arguments: argparse.Namespace, options: Options, show: Show) -> Outcome:
    import foldry

    result = foldry.optimize(
        arguments.model,
        inputs=arguments.inputs,
        progress=lambda progress: show(progress.message),
        **options.model_dump(exclude_defaults=True),
    )
    return _conclude(arguments, result.report, result.save)


def _spare_the_weights(model: Path, out: Path) -> None:
    """Only writing over the model itself may replace its data, as in a local job."""
    from foldry_cli.models import Model

    if out.resolve() == model.resolve():
        return
    data = {file.resolve() for file in Model(model).data.values()}
    for target in (out, out.with_name(f"{out.name}.data")):
        if target.resolve() in data:
            raise FoldryError(
                "invalid-options", f"{target} holds the weights of {model}; choose another name."
            )


def _on_server(arguments: argparse.Namespace, options: Options, show: Show) -> Outcome:
    _spare_the_weights(arguments.model, arguments.output)
    with connect(arguments.server) as client:
        show("Uploading")
        job = client.submit(
            arguments.model,
            inputs=arguments.inputs,
            result_name=arguments.output.name,
            no_cache=arguments.no_cache,
            **options.model_dump(exclude_defaults=True),
        )
        with client.cancelling(job):
            show("Waiting for a worker")
            watched = sys.stderr.isatty()
            job = client.wait(job, progress=(lambda step: show(step.message)) if watched else None)
        if job.error:
            raise ServiceError(job.error.code, job.error.detail)
        assert job.report is not None
        show("Downloading")
        outcome = _conclude(arguments, job.report, partial(client.download, job))
    return outcome.model_copy(update={"job": job.id, "cached": job.cached})
