"""A TFLite or Circle file, whose functions are its first subgraph and those of its signatures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Self

import onnx_ir as ir

from foldry import rules
from foldry.extras import require_extra
from foldry.foreign.program import CannotRunError, Program, run_isolated
from foldry.foreign.tflite.compaction import compact, entry_points, reachable
from foldry.foreign.tflite.container import pack, unpack
from foldry.foreign.tflite.conversion import InconvertibleError, converted
from foldry.foreign.tflite.obstacles import obstacle
from foldry.foreign.tflite.reading.function import FunctionReader
from foldry.foreign.tflite.reading.loops import removable_loops
from foldry.foreign.tflite.running import Ends, interpret
from foldry.foreign.tflite.schema import CIRCLE, TFLITE, Table, listed, text
from foldry.foreign.tflite.subgraphs import subgraphs
from foldry.foreign.tflite.writing.function import objection, write_function
from foldry.formats.samples import ALIAS
from foldry.weights import Array
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options

_MOST_SECONDS = 300
_ROUNDING = (
    "Quantized operators are computed in float32 and then rounded, which differs a little from "
    "LiteRT's integers. To accept that, give --atol, or --no-verify for integer outputs."
)


def _names(ends: Sequence[Table] | None) -> dict[int, str]:
    """What a signature calls its inputs or outputs, by tensor number."""
    return {end.tensorIndex: text(end.name) for end in listed(ends)}


class TfliteProgram(Program):
    def __init__(self, content: bytes, options: Options) -> None:
        self._content, self._given = content, unpack(content)
        self.format = self._given.schema.format
        target = {"tflite": TFLITE, "circle": CIRCLE}.get(str(options.to), self._given.schema)
        try:
            self._file = converted(self._given, target)
        except InconvertibleError as error:
            message = f"{error}, which the model uses. Ask for {self.format} or onnx instead."
            raise FoldryError("cannot-comply", message) from None
        self._graphs = subgraphs(self._file)
        self.shortens_in_writing = any(r.name.startswith("fuse.") for r in rules.select(options))
        self._numbers: dict[str, int] = {}
        self.functions, self.notes, self.near_misses = {}, [], {}
        for number in entry_points(self._file.model):
            self._translate(number, options)
        self.left_out = self._numbers.keys() - self.functions.keys()

    @classmethod
    def read(cls, path: Path, options: Options) -> Self:
        require_extra("tflite", "ai_edge_litert", "A TFLite or Circle model")
        return cls(path.read_bytes(), options)

    def _translate(self, number: int, options: Options) -> None:
        signature, graph = self._signature(number), self._graphs[number]
        name = text(signature and signature.signatureKey) or "main"
        name += f".{number}" * (name in self._numbers)
        self._numbers[name] = number
        if reason := obstacle(self._file.model, self._graphs, number):
            self.notes.append(f"{name!r} is left as it is: {reason}.")
            return
        loops = None
        if options.to not in GRAPH_FORMATS:
            loops, reasons = removable_loops(self._graphs, graph, options, self.objection)
            self.near_misses |= reasons
        elif any(tensor.scales for source in graph.operators for tensor in source.tensors):
            self.notes.append(_ROUNDING)
        # A Circle result may not run in LiteRT, and then the translation is held to that instead.
        exact = loops is not None and self._file.schema is CIRCLE
        self.functions[name] = FunctionReader(self._graphs, loops, exact).model(name, graph)
        aliases = _names(signature and signature.inputs)
        for value, tensor in zip(self.functions[name].graph.inputs, graph.inputs, strict=True):
            value.meta[ALIAS] = aliases.get(tensor.number)

    def _signature(self, number: int) -> Table | None:
        signatures = listed(self._file.model.signatureDefs)
        return next((each for each in signatures if each.subgraphIndex == number), None)

    def objection(self, node: ir.Node) -> str | None:
        return objection(self._file.schema, node)

    def write(self, changed: Mapping[str, ir.Model]) -> bytes:
        if not changed:
            return self._content if self._file is self._given else pack(self._file)
        schema, model = self._file.schema, copy(self._file.model)
        model.subgraphs, model.operatorCodes = [*model.subgraphs], [*model.operatorCodes]
        model.buffers = [*model.buffers] or [schema.make("Buffer")]
        model.signatureDefs = deepcopy(model.signatureDefs)
        for name, function in changed.items():
            number = self._numbers[name]
            write_function(schema, model, number, self._graphs[number], function.graph)
        compact(model, self._file.model)
        return pack(replace(self._file, model=model))

    def operators(self, function: str | None = None) -> Counter[str]:
        graphs = self._graphs
        if function is not None:
            numbers = reachable(self._file.model, [self._numbers[function]])
            graphs = [graphs[number] for number in sorted(numbers)]
        return Counter(source.kind for graph in graphs for source in graph.operators)

    @property
    def weight_bytes(self) -> int:
        model = self._file.model
        numbers = {tensor.buffer for graph in model.subgraphs for tensor in graph.tensors} - {0}
        return sum(len(data) for n in numbers if (data := model.buffers[n].data) is not None)

    @property
    def runtime(self) -> str:
        return f"LiteRT {version('ai-edge-litert')}"

    def run(self, function: str, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        """A Circle file runs as the same model in TFLite's schema, if that can hold it."""
        content, number = self._content, self._numbers[function]
        if self._given.schema is CIRCLE:
            try:
                content = pack(converted(self._given, TFLITE))
            except InconvertibleError as error:
                raise CannotRunError(
                    f"{error}, and no runtime for Circle can be installed"
                ) from None
        signature = self._ends(number) if number else None
        return run_isolated(partial(interpret, content, signature, samples), _MOST_SECONDS)

    def _ends(self, number: int) -> Ends:
        signature, graph = self._signature(number), self._graphs[number]
        assert signature is not None
        inputs, outputs = _names(signature.inputs), _names(signature.outputs)
        return (
            text(signature.signatureKey),
            [inputs.get(tensor.number, "") for tensor in graph.inputs],
            [outputs.get(tensor.number, "") for tensor in graph.outputs],
        )
