"""A module of the torch dialect, as the job on other formats sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import onnx_ir as ir
from torch_mlir import ir as mlir

from foldry.foreign.mlir import effects
from foldry.foreign.mlir.document import (
    Document,
    Op,
    blocks,
    descendants,
    functions,
    inline_calls,
    name_of,
)
from foldry.foreign.mlir.judge import Judge
from foldry.foreign.mlir.reading.function import Function
from foldry.foreign.mlir.tensors import LITERAL, RETYPE, is_splat, tensor_of
from foldry.foreign.mlir.writing.function import objection, replace_body
from foldry.foreign.program import Program, UnwritableError
from foldry.weights import Array
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options

_MOST_ELEMENTS = 1 << 28
"""In one tensor of a function that is to be run."""
_NO_OPERATORS = {
    LITERAL, RETYPE, effects.SYMBOL, effects.BINDING, "func.func", "func.return", "builtin.module",
}  # fmt: skip


class MlirProgram(Program):
    format = "mlir"

    def __init__(self, path: Path, options: Options) -> None:
        self.document, self.judge = Document(path), Judge()
        self._path, self._options = path, options
        self.notes, self.near_misses = [], {}
        if options.to in GRAPH_FORMATS and (obstacle := inline_calls(self.document.root)):
            self.notes.append(obstacle)
        self._ops = functions(self.document.root)
        self._functions = {
            name: Function(name, op, options)
            for name, op in self._ops.items()
            if self._is_followed(name, op)
        }
        self.functions = {name: function.model for name, function in self._functions.items()}
        self.left_out = self._ops.keys() - self.functions.keys()

    @classmethod
    def read(cls, path: Path, options: Options) -> Self:
        return cls(path, options)

    def follow(self, original: "MlirProgram") -> None:
        """As a result, have the original's functions, even where no operator is left in one."""
        self.judge = original.judge
        for name in original.functions.keys() - self.functions.keys():
            self._functions[name] = Function(name, self._ops[name], self._options)
            self.functions[name] = self._functions[name].model

    def _is_followed(self, name: str, op: Op) -> bool:
        inside = [*descendants(op)]
        values = [*blocks(op)[0].arguments, *(v for each in inside for v in each.results)]
        tensors = [*filter(None, map(tensor_of, values))]
        options, reason = self._options, None
        if not self.operators(name) and options.to not in GRAPH_FORMATS:
            return False
        if not tensors or not len(inside[-1].operands):
            reason = "it returns nothing that is made of torch tensors with value semantics"
        elif len(blocks(op)) > 1:
            reason = "it has several blocks"
        elif max(t.size for t in tensors) > _MOST_ELEMENTS and not (
            options.no_verify and options.no_benchmark
        ):
            reason = "a tensor is too large to run it. --no-verify --no-benchmark goes without"
        self.notes += [f"The graph passes leave out {name!r}: {reason}."] if reason else []
        return reason is None

    def objection(self, node: ir.Node) -> str | None:
        return objection(node)

    def write(self, changed: Mapping[str, ir.Model]) -> bytes:
        if not changed:
            return self._path.read_bytes()
        with self.document.context:
            root = self.document.root.clone(False).operation
            targets = functions(root)
            for name, model in changed.items():
                replace_body(targets[name], self._functions[name], model)
            try:
                root.verify()
            except mlir.MLIRError as error:
                said = "".join(each.message[:200] for each in error.error_diagnostics[:1])
                raise UnwritableError(f"torch-mlir's verifier says {said}") from None
            return self.document.printed(root)

    def operators(self, function: str | None = None) -> Counter[str]:
        inside = descendants(self.document.root if function is None else self._ops[function])
        return Counter(
            name_of(op)
            for op in inside
            if op.name not in _NO_OPERATORS and not effects.is_detail(op)
        )

    @property
    def weight_bytes(self) -> int:
        literals = [op for op in descendants(self.document.root) if op.name == LITERAL]
        stored = {op.attributes["value"]: (tensor_of(op.result), is_splat(op)) for op in literals}
        return sum(
            int(tensor.dtype.itemsize) * (1 if is_one else tensor.size)
            for tensor, is_one in stored.values()
            if tensor and tensor.dtype
        )

    @property
    def runtime(self) -> str:
        return f"torch-mlir {version('torch-mlir')}"

    def run(self, function: str, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        results = self.judge.run(function, self._ops[function], samples)
        token = [np.zeros((), np.float32)] * self._functions[function].has_token
        return [[*outputs, *token] for outputs in results]
