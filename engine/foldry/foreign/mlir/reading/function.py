"""One function as a graph.

An operation that may have effects is an unknown operator that takes a token from the one before
and gives one to the next, so that it keeps its turn. The last token is an extra output.
"""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir import effects
from foldry.foreign.mlir.document import Op, Value, blocks, children, maker, name_of, read_by
from foldry.foreign.mlir.reading.call import Manner
from foldry.foreign.mlir.reading.operands import translate
from foldry.foreign.mlir.tensors import LITERAL, contents, is_spread, seed, tensor_of
from foldry.foreign.translation import MISFITS, Translation
from foldry.formats.samples import ALIAS
from foldry.graph.facts import MOST_ELEMENTS, NotKnown
from foldry.graph.usage import uses
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options

_KEPT_WHOLE = ("aten.scaled_dot_product_attention", "aten.group_norm", "aten.rms_norm")
"""Rules would take these apart, and torch's backends do better with the whole."""


class Source(NamedTuple):
    op: Op
    inputs: list[Value]
    """What it reads, itself or through the numbers and lists that are prepared for it."""


class Function:
    def __init__(self, name: str, op: Op, options: Options) -> None:
        self.op, self._options = op, options
        self.literals: dict[int, Op] = {}
        """By the identity of the tensor that the model holds for each."""
        self.bindings: dict[str, Op] = {}
        """What the function says about symbolic shapes, by the name of the value."""
        self._translation = Translation()
        self._values: dict[Value, ir.Value] = {}
        self._details: dict[Value, list[Value]] = {}
        self._token: ir.Value | None = None
        self._kept: list[ir.TensorProtocol] = []
        """Alive, so that no other tensor gets one of the identities in `literals`."""

        *body, end = children(op)
        arguments = list(blocks(op)[0].arguments)
        inputs = [self._argument(value, f"arg{n}") for n, value in enumerate(arguments)]
        for value in inputs:
            value.meta[ALIAS] = None
        for inner in body:
            self._read(inner)
        self.returns_tensors = all(tensor_of(value) for value in end.operands)
        outputs = [self._result(value) for value in end.operands if self.returns_tensors]
        if not self.returns_tensors:
            self._keep(Source(end, self._inputs(end)), in_turn=True)
        self.has_token = self._token is not None
        self.model = self._translation.model(name, inputs, [*outputs, *filter(None, [self._token])])
        for number, value in enumerate(self.model.graph.outputs):
            binding = self.bindings.pop(str(value.name), None)
            value.name = self._translation.name(f"result{number}")
            self.bindings |= {value.name: binding} if binding is not None else {}

    def _declared(self, value: Value | None, name: str = "") -> ir.Value:
        """What is no tensor is followed as a float that nothing computes with."""
        tensor = None if value is None else tensor_of(value)
        declared = self._translation.value(name, (tensor and tensor.dtype) or ir.DataType.FLOAT, [])
        if tensor:
            declared.shape = None if tensor.dims is None else ir.Shape(tensor.dims)
        return declared

    def _argument(self, value: Value, name: str) -> ir.Value:
        declared = self._values[value] = self._declared(value, name)
        for op in (use.owner.operation for use in value.uses):
            if op.name == effects.BINDING and declared.shape is not None:
                symbols = [maker(symbol) for symbol in list(op.operands)[1:]]
                for axis, extent in enumerate(op.attributes["shape_expressions"].value.results):
                    if found := re.fullmatch(r"s(\d+)", str(extent)):
                        symbol = symbols[int(found[1])]
                        declared.shape[axis] = symbol and symbol.attributes["symbol_name"].value
        return declared

    def _result(self, value: Value) -> ir.Value:
        result, declared = self._value(value), self._declared(value)
        if declared.shape is not None and result.shape is None:
            result.shape = declared.shape
        return result

    def _value(self, value: Value) -> ir.Value:
        return self._values[value]

    def _inputs(self, op: Op) -> list[Value]:
        return [value for read in read_by(op) for value in self._details.get(read, [read])]

    def _read(self, op: Op) -> None:
        if op.name == LITERAL and self._literal(op):
            return
        if op.name == effects.BINDING:
            if (bound := self._values.get(op.operands[0])) is not None:
                self.bindings[str(bound.name)] = op
            return
        name, source = name_of(op), Source(op, self._inputs(op))
        is_export = self._options.to in GRAPH_FORMATS
        if effects.ASSERTION.match(name) and (is_export or effects.always_holds(op)):
            return
        on_tensors = all(tensor_of(value) for value in source.inputs)
        if op.name == effects.SYMBOL or (on_tensors and effects.is_detail(op)):
            self._details |= {value: [*dict.fromkeys(source.inputs)] for value in op.results}
            return
        is_plain = on_tensors and all(tensor_of(value) for value in op.results)
        if is_plain and len(op.results):
            with suppress(*MISFITS):
                (self._seal if name in _KEPT_WHOLE else self._translate)(source)
                return
        self._keep(source, in_turn=not (is_plain and effects.is_pure(op)))

    def _literal(self, op: Op) -> bool:
        try:
            array = contents(op)
        except NotKnown:
            return False
        if array.size > MOST_ELEMENTS and is_spread(array):
            value = self._translation.op("ConstantOfShape", array.shape, value=seed(array).ravel())
            value.dtype, value.shape = ir.DataType.from_numpy(array.dtype), ir.Shape(array.shape)
        else:
            self._kept.append(tensor := ir.tensor(np.array(array, copy=None, order="C")))
            value, self.literals[id(tensor)] = self._translation.constant(tensor), op
        self._values[op.result] = value
        return True

    def _translate(self, source: Source) -> None:
        inputs = [self._values[value] for value in source.inputs]
        earlier = [len(uses(value)) for value in inputs]
        with self._translation.of(source, inputs) as outputs:
            results = translate(
                source.op, self._value, self._translation, Manner(self._options.mode)
            )
            results = [self._own(result, inputs) for result in results]
            # An operator that reads only the shape of a tensor cannot find that tensor again.
            if all(len(uses(value)) > n for value, n in zip(inputs, earlier, strict=True)):
                outputs += results
        for value, result in zip(source.op.results, results, strict=False):
            tensor, declared = tensor_of(value), self._declared(value)
            is_typed = tensor is not None and tensor.dtype is not None
            result.type = declared.type if is_typed else result.type or inputs[0].type
            result.shape = result.shape if declared.shape is None else declared.shape
            self._values[value] = result

    def _seal(self, source: Source) -> None:
        def build(*formal: ir.Value) -> list[ir.Value]:
            given = dict(zip(source.inputs, formal, strict=True))
            return translate(source.op, given.__getitem__, self._translation, Manner())

        inputs, result = [*map(self._value, source.inputs)], self._declared(source.op.result)
        self._translation.sealed(source, inputs, [result], build)
        self._values[source.op.result] = result

    def _own(self, result: ir.Value, inputs: list[ir.Value]) -> ir.Value:
        if result.producer() is not None and result not in inputs:
            return result
        own = self._translation.op("Identity", result)
        own.type, own.shape = result.type, result.shape
        return own

    def _keep(self, source: Source, *, in_turn: bool) -> None:
        inputs = [self._values[value] for value in source.inputs]
        outputs = [self._declared(value) for value in source.op.results]
        self._values |= zip(source.op.results, outputs, strict=True)
        if in_turn:
            inputs += filter(None, [self._token])
            outputs.append(token := self._declared(None))
            self._token = token
        self._translation.opaque(source, name_of(source.op), inputs, outputs)
