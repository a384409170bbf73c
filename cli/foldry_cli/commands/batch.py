"""`foldry batch`: many models, times option sets, times devices, here or on a server."""

import argparse
from pathlib import Path
from typing import get_args

from foldry_cli.failures import SOME_JOBS_FAILED, exit_code
from foldry_cli.flags import add_job_flags, given_options
from foldry_cli.gate import require_timing
from foldry_cli.process import unwind_on_sigterm
from foldry_cli.terminal import complain, print_document, progress_bar
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Device, Options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="IN", help="Models, folders, or .json manifests.")
    add("-o", "--output", type=Path, metavar="DIR", required=True, help="Where the results go.")
    add(
        "--option-set",
        action="append",
        default=[],
        metavar="JSON",
        help="Options to do every model with, on top of the flags; repeat it for several.",
    )
    add(
        "--devices",
        action="extend",
        type=_devices,
        default=[],
        metavar="A,B",
        help="Do every job on each of these devices.",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="Print the summary as JSON.")
    formats.add_argument("--csv", action="store_true", help="Print the summary as CSV.")
    add_job_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from foldry_cli.batches import runners, table
    from foldry_cli.batches.planning import plan_batch
    from foldry_cli.batches.results import Results
    from foldry_schemas.batch import as_csv, as_json

    unwind_on_sigterm()
    if arguments.devices and "device" in arguments:
        raise FoldryError("invalid-options", "Give --device or --devices, not both.")
    plan = plan_batch(
        arguments.sources,
        arguments.output,
        inputs=arguments.inputs,
        options=given_options(arguments),
        option_sets=[Options.parse(text) for text in arguments.option_set],
        devices=arguments.devices,
    )
    for task in plan.tasks:
        require_timing(arguments.min_speedup, task.order.options)
    results = Results(arguments.output, plan, arguments.min_speedup)
    with progress_bar(len(plan.tasks)) as show:
        if arguments.server:
            runners.on_server(plan, results, show, arguments.server, no_cache=arguments.no_cache)
        else:
            runners.here(plan, results, show)
    jobs = results.finish()

    if arguments.json or arguments.csv:
        print_document(as_json(jobs) if arguments.json else as_csv(jobs))
    else:
        print(table.as_table(jobs), flush=True)
    if not (failures := [job.error.code for job in jobs if job.error]):
        return 0
    complain(f"{len(failures):,} of {len(jobs):,} jobs failed; the summary says why.")
    return exit_code("too-slow") if set(failures) == {"too-slow"} else SOME_JOBS_FAILED


def _devices(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or not set(names) <= set(get_args(Device)):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(get_args(Device))}")
    return names
