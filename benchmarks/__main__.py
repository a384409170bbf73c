"""Prints Markdown tables that set Foldry beside its peers."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from benchmarks.compiler import print_compiler
from benchmarks.corpus import Corpus
from benchmarks.cost import print_cost
from benchmarks.environment import HERE, Environment
from benchmarks.exporting.samples import FURTHER_SAMPLES, SAMPLES
from benchmarks.interfaces import print_interfaces
from benchmarks.peers import PEERS
from benchmarks.precision import print_precision
from benchmarks.scaling import print_scaling
from benchmarks.speed import print_speed
from foldry.runtime import available_cores
from foldry.timing.host import describe_host

TABLES = ("speed", "cost", "scaling", "compiler", "interfaces", "precision")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        default=list(SAMPLES),
        help=f"Any MODEL.onnx with a MODEL.npz in the corpus; by default {', '.join(SAMPLES)}.",
    )
    add("--further", action="store_true", help=f"Take instead {', '.join(FURTHER_SAMPLES)}.")
    add("--table", action="append", choices=TABLES, help="Only this table; repeatable.")
    add("--peer", action="append", choices=list(PEERS), help="Only this peer; repeatable.")
    add("--threads", type=positive, default=1, help="Threads to optimize for and race with (1).")
    add("--seconds", type=float, default=3, help="The least time that each race takes (3).")
    add("--budget", type=float, action="append", default=[], help="A --max-error; repeatable.")
    add("--repeats", type=positive, default=1, help="Runs of each optimizer for its cost (1).")
    add(
        "--nodes",
        type=positive,
        nargs="+",
        default=[1_000, 10_000, 100_000],
        help="The sizes of the long synthetic models (1000 10000 100000).",
    )
    add("--gigabytes", type=float, default=3, help="The size of the heavy synthetic model (3).")
    add(
        "--corpus",
        type=Path,
        default=os.environ.get("FOLDRY_BENCHMARK_CORPUS", HERE / "corpus"),
        help="The folder of models and peers' results (FOLDRY_BENCHMARK_CORPUS).",
    )
    add(
        "--peers-python",
        type=Path,
        default=os.environ.get("FOLDRY_BENCHMARK_PYTHON"),
        help="A Python that has benchmarks/requirements.txt already (FOLDRY_BENCHMARK_PYTHON).",
    )
    return parser


def main() -> None:
    parser = build_parser()
    args = parser.parse_intermixed_args()
    tables, peers = args.table or TABLES, args.peer or list(PEERS)
    if args.further:
        tables = args.table or ["speed"]
        args.models = list(FURTHER_SAMPLES)
    corpus = Corpus(args.corpus, Environment(args.peers_python))
    if args.peers_python and not args.peers_python.is_file():
        parser.error(f"{args.peers_python} is not a Python program")
    for name in args.models:
        if name not in SAMPLES | FURTHER_SAMPLES and not corpus.holds(name):
            parser.error(f"{name} needs {corpus.model(name)} and {corpus.sample(name)}")

    host = describe_host("cpu", args.threads)
    facts = [host.processor, f"{available_cores()} cores", host.system, host.runtime]
    if "speed" in tables or "cost" in tables:
        facts += [f"{peer} {corpus.environment.versions[peer]}" for peer in peers]
    if {"speed", "cost", "precision"} & {*tables}:
        for name in args.models:
            corpus.export(name)
    print(f"Host: {', '.join(facts)}. Threads in each race: {args.threads}.")
    racing = args.threads, args.seconds
    printers: dict[str, Callable[[], None]] = {
        "speed": lambda: print_speed(corpus, args.models, peers, *racing),
        "cost": lambda: print_cost(corpus, args.models, peers, args.repeats),
        "scaling": lambda: print_scaling(corpus, args.nodes, args.gigabytes),
        "compiler": lambda: print_compiler(corpus, args.threads),
        "interfaces": lambda: print_interfaces(corpus),
        "precision": lambda: print_precision(corpus, args.models, args.budget, *racing),
    }
    for table in tables:
        printers[table]()


if __name__ == "__main__":
    main()
