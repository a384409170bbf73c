"""Runs a function with torch-mlir's own compiler. Call it through `isolated`."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir as mlir
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager

from foldry.foreign.mlir.document import new_context

Array = np.ndarray[Any, Any]
Results = Sequence[tuple[np.dtype[Any], int]]
"""The element type and rank of each."""

ENTRY = "foldry_entry"
_LOWERING = (
    "torchdynamo-export-to-torch-backend-pipeline",
    "torch-backend-to-linalg-on-tensors-backend-pipeline",
    "func.func(refback-generalize-tensor-pad, refback-generalize-tensor-concat)",
    "func.func(tm-tensor-bufferize)",
    "one-shot-bufferize{copy-before-write bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map}",
    "func.func(tm-tensor-to-loops, refback-munge-memref-copy, llvm-request-c-wrappers)",
    "convert-linalg-to-loops, expand-strided-metadata, lower-affine, convert-scf-to-cf",
    "func.func(arith-expand), convert-math-to-llvm, convert-math-to-libm, finalize-memref-to-llvm",
    "convert-arith-to-llvm, convert-func-to-llvm, convert-cf-to-llvm, convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)


def run(
    code: bytes, samples: Sequence[Sequence[Array]], results: Results
) -> list[list[Array]] | str:
    """The results of `ENTRY` for each sample, or why it does not compile."""
    with new_context():
        module = mlir.Module.parse(code)
        try:
            PassManager.parse(f"builtin.module({', '.join(_LOWERING)})").run(module.operation)
        except mlir.MLIRError as error:
            said = [each.message.partition("\n")[0][:200] for each in error.error_diagnostics]
            return "".join(said[:1]) or "it does not compile"
        engine = ExecutionEngine(module, opt_level=1)
        return [_call(engine, sample, results) for sample in samples]


def _call(engine: Any, sample: Sequence[Array], results: Results) -> list[Array]:
    """A buffer is described by words: two addresses, an offset, its extents and its strides."""
    arrays = [np.array(array, order="C") for array in sample]
    returned = np.zeros(sum(3 + 2 * rank for _, rank in results), np.int64)
    described = [
        np.array(
            [a.ctypes.data] * 2 + [0, *a.shape, *(n // a.itemsize for n in a.strides)], np.int64
        )
        for a in arrays
    ]
    addresses = [ctypes.c_void_p(words.ctypes.data) for words in (returned, *described)]
    engine.invoke(ENTRY, *map(ctypes.pointer, addresses))
    outputs, words = [], iter(returned.tolist())
    for element, rank in results:
        _, address, offset, *layout = (next(words) for _ in range(3 + 2 * rank))
        size = int(np.prod(layout[:rank])) * element.itemsize
        raw = ctypes.string_at(address + offset * element.itemsize, size)
        outputs.append(np.frombuffer(raw, element).reshape(layout[:rank]))
    return outputs
