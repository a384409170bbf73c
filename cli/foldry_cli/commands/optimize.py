"""`foldry optimize`: one job, here or on a server."""

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from foldry_cli.flags import add_option_flags, given_options
from foldry_cli.outputs import check_writable, staged
from foldry_cli.summary import summarize
from foldry_cli.terminal import status_line
from foldry_schemas.errors import ErrorCode, FoldryError
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options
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
        "--inputs",
        type=Path,
        action="append",
        default=[],
        metavar="F.npz",
        help="Sample inputs; repeat it for several.",
    )
    add("--report", type=Path, metavar="R.json", help="Also write the full report.")
    add("--server", metavar="URL", help="Do the job on this server.")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from foldry.formats import format_for

    # Unwind on SIGTERM as on Ctrl-C, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _check_paths(arguments)
    with status_line() as show:
        options = Options.parse({"to": format_for(arguments.output), **given_options(arguments)})
        do_job = _on_server if arguments.server else _here
        report, files = do_job(arguments, options, show)
    if arguments.report:
        with staged(arguments.report) as file:
            file.write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
    print(summarize(report, files), flush=True)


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


def _here(arguments: argparse.Namespace, options: Options, show: Show) -> tuple[Report, list[Path]]:
    import foldry

    result = foldry.optimize(
        arguments.model,
        inputs=arguments.inputs,
        progress=lambda progress: show(progress.message),
        **options.model_dump(exclude_defaults=True),
    )
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    return result.report, result.save(arguments.output)


def _data_files(model: Path) -> dict[str, Path]:
    from foldry import formats
    from foldry.startup import import_graph_library

    if formats.format_of(model) not in GRAPH_FORMATS:
        return {}
    import_graph_library()
    return formats.data_files(model)


def _on_server(
    arguments: argparse.Namespace, options: Options, show: Show
) -> tuple[Report, list[Path]]:
    from foldry_cli.client import connect

    model, out = arguments.model, arguments.output
    with connect(arguments.server) as client:
        show("Uploading")
        job = client.submit(model, _data_files(model), arguments.inputs, options, out.name)
        show("Waiting for a worker")
        job = client.follow(job, lambda progress: show(progress.message))
        assert job.report is not None
        assert job.artifact is not None
        show("Downloading")
        return job.report, client.download(job.id, job.artifact, out)
