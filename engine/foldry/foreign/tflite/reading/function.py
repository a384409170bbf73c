"""One entry point of a file, with the subgraphs that it calls."""

from collections.abc import Collection, Sequence
from functools import partial

import onnx_ir as ir

from foldry.foreign.tflite.effects import with_effects
from foldry.foreign.tflite.reading.operands import READERS, Operands
from foldry.foreign.tflite.subgraphs import Operator, Subgraph, Tensor, has_quantization
from foldry.foreign.translation import MISFITS, Translation, known
from foldry.graph.facts import NotKnown

_PLAIN_TYPES = ("FLOAT32", "INT32", "INT64", "BOOL")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_MOST_NESTING = 8
_MOST_VISITS = 16
"""Per operator of the file: a subgraph that many others call is translated for each."""


def is_plain(source: Operator) -> bool:
    return all(
        t.type_name in _PLAIN_TYPES and not has_quantization(t.table) for t in source.tensors
    )


def _layer_inputs(graph: Subgraph) -> set[Tensor | None]:
    """The images that windows slide over, also before any padding."""
    found: set[Tensor | None] = set()
    for source in reversed(graph.operators):
        pads = source.kind.startswith("PAD") and found.intersection(source.outputs)
        if pads or source.kind.endswith("_2D"):
            found.update(source.inputs[:1])
    return found


class FunctionReader:
    def __init__(
        self, graphs: list[Subgraph], open_loops: Collection[Operator] | None, exact: bool = False
    ) -> None:
        """Rules see into `open_loops`. With None, nothing will be written back or is sealed.

        `exact` leaves quantized operators unknown, as ONNX Runtime would round them differently.
        """
        self._graphs, self._open_loops, self._exact = graphs, open_loops, exact
        self._t = Translation()
        self._depth = 0
        self._effects = with_effects(graphs)
        self._history: list[ir.Value] = []
        """A token that each operator with effects hands to the next, to keep them in order."""
        self._unranked: set[ir.Value] = set()
        self._images = {tensor for graph in graphs for tensor in _layer_inputs(graph)}
        self._visits_left = _MOST_VISITS * sum(len(graph.operators) for graph in graphs)

    def model(self, name: str, graph: Subgraph) -> ir.Model:
        inputs = [self._declared(tensor, tensor.name) for tensor in graph.inputs]
        names = [self._t.name(tensor.name) for tensor in graph.outputs]
        outputs = self._results(graph, inputs)
        if self._history:
            self._t.opaque(None, "state", self._history, [self._token()])
        model = self._t.model(name, inputs, outputs)
        for value, own, tensor in zip(model.graph.outputs, names, graph.outputs, strict=True):
            value.name = own
            if value not in self._unranked:
                value.shape = ir.Shape(tensor.dims)
        return model

    def _declared(self, tensor: Tensor, name: str = "") -> ir.Value:
        other = ir.DataType.STRING if tensor.type_name == "STRING" else ir.DataType.UINT8
        return self._t.value(name, tensor.dtype or other, tensor.dims)

    def _results(self, graph: Subgraph, inputs: Sequence[ir.Value]) -> list[ir.Value]:
        values = dict(zip(graph.inputs, inputs, strict=True))
        for source in graph.operators:
            self._visits_left -= 1
            given = [values[source.inputs[n]] for n in source.wired]  # type: ignore[index]
            results = self._inline(source, given) if self._depth else self._outermost(source, given)
            values.update(zip(source.outputs, results, strict=True))
        return [values.get(tensor) or self._stored(tensor) for tensor in graph.outputs]

    def _stored(self, tensor: Tensor) -> ir.Value:
        if tensor.array is None:
            raise NotKnown
        return self._t.constant(tensor.array)

    def _outermost(self, source: Operator, given: list[ir.Value]) -> list[ir.Value]:
        t = self._t
        if source in self._effects:
            results, token = self._unknown_results(source), self._token()
            t.opaque(source, source.kind, [*given, *self._history], [*results, token])
            self._history = [token]
            return results
        try:
            if self._is_open(source):
                with t.of(source, given) as results:
                    results += self._inline(source, given)
                return results
            results = [self._declared(tensor, tensor.name) for tensor in source.outputs]
            t.sealed(source, given, results, lambda *formal: self._inline(source, formal))
        except MISFITS:
            t.opaque(source, source.kind, given, results := self._unknown_results(source))
        return results

    def _token(self) -> ir.Value:
        return self._t.value("", ir.DataType.BOOL, [])

    def _unknown_results(self, source: Operator) -> list[ir.Value]:
        results = [self._declared(tensor, tensor.name) for tensor in source.outputs]
        for value, tensor in zip(results, source.outputs, strict=True):
            if not tensor.dims and not tensor.table.hasRank:
                value.shape = None
                self._unranked.add(value)
        return results

    def _is_open(self, source: Operator) -> bool:
        if self._open_loops is None or source in self._open_loops:
            return True
        # Weights that are decoded as the model runs stay as small as they are.
        decoded = source.kind in _WEIGHTED and {1, 2} & {*source.wired}
        reader = READERS.get(source.kind)
        sealed = not reader or reader.sealed or decoded or source.option("batchDims")
        return not sealed and is_plain(source)

    def _inline(self, source: Operator, given: Sequence[ir.Value]) -> list[ir.Value]:
        known(source.outputs and all(tensor.dtype for tensor in source.tensors))
        known(not (self._exact and any(tensor.scales for tensor in source.tensors)))
        wired = dict(zip(source.wired, given, strict=True))
        x = Operands(self._t, source, wired, feeds_a_layer=source.outputs[0] in self._images)
        if source.kind in ("WHILE", "IF"):
            raw = [x.wired.get(n) or self._stored(x.tensor(n)) for n in range(len(source.inputs))]
            results = (self._loop if source.kind == "WHILE" else self._branch)(source, raw)
        else:
            results = x.results(READERS[source.kind].read(x))
        for value, tensor in zip(results, source.outputs, strict=True):
            if value.type is None and tensor.dtype:
                value.type, value.name = ir.TensorType(tensor.dtype), self._t.name(tensor.name)
        return results

    def _call(self, number: int, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        known(self._depth < _MOST_NESTING and self._visits_left > 0)
        self._depth += 1
        try:
            return self._results(self._graphs[number], arguments)
        finally:
            self._depth -= 1

    def _truth(self, value: ir.Value) -> ir.Value:
        truth = self._t.op("Reshape", value, [])
        truth.type, truth.shape = ir.TensorType(ir.DataType.BOOL), ir.Shape([])
        return truth

    def _branch(self, source: Operator, given: list[ir.Value]) -> list[ir.Value]:
        then, otherwise = (
            self._t.body([], partial(self._call, source.option(name), given[1:]))
            for name in ("thenSubgraphIndex", "elseSubgraphIndex")
        )
        count, condition = len(source.outputs), self._truth(given[0])
        return [*self._t.multi_op("If", count, condition, then_branch=then, else_branch=otherwise)]

    def _loop(self, source: Operator, given: list[ir.Value]) -> list[ir.Value]:
        """A WHILE carries all that it reads. What it does not change is read from outside."""
        t, number = self._t, source.option("bodySubgraphIndex")
        ends = zip(self._graphs[number].inputs, self._graphs[number].outputs, strict=True)
        carried = [n for n, (before, after) in enumerate(ends) if before is not after]
        known(carried)

        def with_carried(values: Sequence[ir.Value]) -> list[ir.Value]:
            changed = dict(zip(carried, values, strict=True))
            return [changed.get(n, value) for n, value in enumerate(given)]

        def goes_on(state: Sequence[ir.Value]) -> ir.Value:
            return self._truth(self._call(source.option("condSubgraphIndex"), state)[0])

        def step(*formal: ir.Value) -> list[ir.Value]:
            state = self._call(number, with_carried(formal[2:]))
            return [goes_on(state), *(state[n] for n in carried)]

        variables = [self._declared(source.outputs[n]) for n in carried]
        for variable in variables:
            variable.shape = None  # It may change from one iteration to the next.
        counters = [t.value("", ir.DataType.INT64, []), t.value("", ir.DataType.BOOL, [])]
        body, initial = t.body([*counters, *variables], step), [given[n] for n in carried]
        finals = t.multi_op("Loop", len(carried), None, goes_on(given), *initial, body=body)
        results = enumerate(with_carried(finals))
        return [value if n in carried else t.op("Identity", value) for n, value in results]
