"""Prints a Markdown table of how the service does under load."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.__main__ import positive
from benchmarks.markdown import print_table
from benchmarks.service.batches import batch, listing
from benchmarks.service.crowd import crowd
from benchmarks.service.figures import Row
from benchmarks.service.overhead import overhead
from benchmarks.service.running import Service, running
from benchmarks.service.uploads import uploads
from foldry.runtime import available_cores
from foldry.timing.host import describe_host

PARTS: dict[str, Callable[[Service, argparse.Namespace], Iterator[Row]]] = {
    "crowd": lambda service, args: crowd(service, args.jobs, args.clients),
    "overhead": lambda service, _: overhead(service),
    "uploads": lambda service, args: uploads(service, args.gigabytes),
    "listing": lambda service, args: listing(service, args.listed),
    "batch": lambda service, args: batch(service, args.jobs),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    add = parser.add_argument
    add("--part", action="append", choices=list(PARTS), help="Only this part; repeatable.")
    add("--jobs", type=positive, default=1_000, help="Jobs of the crowd and of the batch (1000).")
    add("--clients", type=positive, default=32, help="Clients in the crowd (32).")
    add("--listed", type=positive, default=100_000, help="Jobs in the long list (100000).")
    add("--gigabytes", type=float, default=2, help="The size of each upload (2).")
    add("--folder", type=Path, help="Where the service's data goes; by default a temporary one.")
    return parser


def rows(args: argparse.Namespace) -> Iterator[Row]:
    for part in args.part or PARTS:
        with running(args.folder) as service:
            yield from PARTS[part](service, args)


def main() -> None:
    args, host = build_parser().parse_args(), describe_host("cpu", 1)
    print(f"Host: {host.processor}, {available_cores()} cores, {host.system}, {host.runtime}.")
    print_table("The service", ["What", "Measured", "Target"], rows(args))


if __name__ == "__main__":
    main()
