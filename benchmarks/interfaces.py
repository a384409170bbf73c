"""What a job costs through Python, the command line and HTTP, for each format at three sizes."""

import sys
from collections.abc import Iterator
from pathlib import Path
from timeit import timeit

import foldry
from benchmarks.corpus import Corpus
from benchmarks.layered import WRITERS
from benchmarks.markdown import FAILED, print_table
from benchmarks.processes import Command, foldry_command, metered
from benchmarks.service.running import Service, running

LAYERS = (1, 30, 300)


def print_interfaces(corpus: Corpus) -> None:
    corpus.folder.mkdir(parents=True, exist_ok=True)
    with running(corpus.folder) as service:
        service.add_worker()
        header = ["Format", "Layers", "Python", "Command line", "HTTP"]
        print_table("Seconds for a job, checked but not timed", header, _rows(service))
    asked: Command = [Path(sys.executable).with_name("foldry"), "--help"]
    print(f"\n`foldry --help`: {min(filter(None, (metered('help', asked) for _ in range(5))))}")


def _rows(service: Service) -> Iterator[list[str]]:
    for format, (name, write) in WRITERS.items():
        model = service.folder / name
        write(model, 2)
        _seconds(service, model)  # Each format's libraries are imported on first use.
        for layers in LAYERS:
            write(model, layers)
            yield [format, str(layers), *_seconds(service, model)]


def _seconds(service: Service, model: Path) -> list[str]:
    result = model.with_stem("result")
    form = {"options": '{"no_benchmark": true}'}
    files = {"model": (model.name, model.read_bytes())}
    here = timeit(lambda: foldry.optimize(model, no_benchmark=True).save(result), number=1)
    command = metered(model.name, foldry_command(model, result, "--no-benchmark"))
    served = timeit(lambda: service.http.post("/v1/optimize", data=form, files=files), number=1)
    return [f"{here:.2f}", f"{command.seconds:.2f}" if command else FAILED, f"{served:.2f}"]
