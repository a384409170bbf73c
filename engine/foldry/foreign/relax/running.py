"""Runs a script with TVM. Call it through `isolated`, whose process then imports little else."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def run(script: str, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
    tvm: Any = import_module("tvm")
    executable = tvm.compile(tvm.script.from_source(script), target="llvm")
    main = import_module("tvm.relax").VirtualMachine(executable, tvm.cpu())["main"]
    return [[y.numpy() for y in main(*map(tvm.runtime.tensor, sample))] for sample in samples]
