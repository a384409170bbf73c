"""Puts operators between an output and the caller, who keeps the output's name."""

import numpy as np
import onnx_ir as ir

from foldry.graph.operators import signature
from foldry.preparing.tidying import Names
from foldry.weights import Array
from foldry_schemas.errors import FoldryError

ENDINGS_OPSET = 10
"""Since this opset, there is a Where, and Slice has steps."""


class Ending:
    """Appends to the main graph what the option `flag` asks for."""

    def __init__(self, model: ir.Model, flag: str) -> None:
        self._graph, self._opset, self._flag = model.graph, model.opset_imports[""], flag
        self._names = Names(model.graph)

    def op(self, op_type: str, *operands: ir.Value | Array, **params: int | list[int]) -> ir.Value:
        """A keyword becomes an attribute or the next input, whichever the opset has."""
        known = signature(op_type, self._opset)
        if known is None or params.keys() - known.inputs.keys() - known.attributes.keys():
            raise FoldryError(
                "cannot-comply",
                f"{self._flag} needs a newer {op_type} than opset {self._opset} has. "
                f"Add --opset {ENDINGS_OPSET} or later.",
            )
        listed = [np.array(v, np.int64) for name, v in params.items() if name in known.inputs]
        attributes = {name: v for name, v in params.items() if name in known.attributes}
        node = ir.node(op_type, [self._value(given) for given in (*operands, *listed)], attributes)
        node.name = self._names.fresh(op_type)
        node.outputs[0].name = self._names.fresh(op_type.lower())
        self._graph.append(node)
        return node.outputs[0]

    def _value(self, given: ir.Value | Array) -> ir.Value:
        if isinstance(given, ir.Value):
            return given
        value = ir.Value(name=self._names.fresh("constant"), const_value=ir.tensor(given))
        self._graph.register_initializer(value)
        return value

    def replace(self, output: ir.Value, new: ir.Value, declared: ir.Shape | None) -> None:
        if output.is_graph_input():
            raise FoldryError(
                "cannot-comply",
                f"{self._flag} cannot change the output {output.name!r}, which is an input too. "
                "Leave it out with --outputs.",
            )
        name, output.name = output.name, self._names.fresh(str(output.name))
        new.name, new.type, new.shape = name, output.type, declared
        new.doc_string = output.doc_string
        new.metadata_props.update(output.metadata_props)
        for position, listed in enumerate(self._graph.outputs):
            if listed is output:
                self._graph.outputs[position] = new
