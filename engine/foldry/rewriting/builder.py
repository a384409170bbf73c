"""Makes the nodes and constants of a replacement, in the spelling of the model's opset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import facts, shape
from foldry.graph.operators import Signature, signature
from foldry.graph.parameters import Cut
from foldry.rewriting import sizes
from foldry.rewriting.match import require
from foldry.rewriting.rule import NearMiss, NoMatch, Phase, Undecided
from foldry.rewriting.workspace import Workspace
from foldry.shapes.registry import Dims, Inferred
from foldry.weights import Array

Operand = ir.Value | Array | np.generic | float | Sequence[Int] | None
"""Python numbers and lists take the type that the operator needs; lists may hold symbols."""


class Builder:
    """Nothing that it makes is in the graph until the rule has returned."""

    def __init__(
        self, workspace: Workspace, phase: Phase, anchor: ir.Node, variant: str | None
    ) -> None:
        self._variant = variant
        self.names_before = workspace.names_given
        self.workspace, self._phase = workspace, phase
        self.anchor = anchor
        """The node that the rule is looking at, before which the new ones go."""
        self.opset = workspace.target.opset
        self.options = workspace.target.options
        self.nodes: list[ir.Node] = []
        self.constants: dict[ir.Value, None] = {}
        self.altered: list[ir.Value] = []
        """Values whose contents change, on the way to one that stays the same.

        They lose their names, because checking pairs tensors by name.
        """

    def choose(self, *variants: str, untimed: str | None = None) -> str:
        """Make the rewrite a measured choice, and return the variant to build.

        The rule is run again for each variant, so call this after the cheap conditions and before
        building. Where nothing is timed, `untimed` is built; by default the graph stays as it is.
        """
        if self._variant is None:
            raise Undecided(variants, untimed)
        return self._variant

    def op(self, name: str, *operands: Operand, **params: Any) -> ir.Value:
        """Add an operator with one result.

        A keyword becomes an attribute or the input of that name, whichever the opset has, so
        `op("Squeeze", x, axes=[0])` is right in all of them. Keywords that are None are left out.
        """
        return self.multi_op(name, 1, *operands, **params)[0]

    def multi_op(
        self, name: str, results: int, *operands: Operand, **params: Any
    ) -> Sequence[ir.Value]:
        domain, _, op_type = name.rpartition(".")
        typed = [o for o in operands[op_type == "Where" :] if isinstance(o, ir.Value)]
        dtype = facts(typed[0]).dtype if typed else None
        if objection := self.workspace.target.objection(domain, op_type, dtype):
            # The way out that it names is an option of ONNX alone.
            raise NearMiss(objection) if self.workspace.format_objection is None else NoMatch
        # Decomposition goes through operators that it then decomposes further.
        allowed = self.workspace.target.allows(name) or self._phase == Phase.LOWER
        require(allowed, f"{name} is not among the allowed operators")
        known = None if domain else signature(op_type, self.opset)
        inputs, attributes = self._place(known, list(operands), params)
        main_type = known.input_types[op_type == "Where"] if known and known.inputs else None
        values = [
            self._operand(given, dtype if _has_type(known, position, main_type) else None)
            for position, given in enumerate(inputs)
        ]
        return self.add(ir.Node(domain, op_type, values, attributes, num_outputs=results)).outputs

    def _place(
        self, known: Signature | None, inputs: list[Operand], params: Mapping[str, Any]
    ) -> tuple[list[Operand], list[ir.Attr]]:
        attributes = []
        for name, given in params.items():
            if given is None:
                continue
            if known is None or name in known.attributes:
                attributes.append(attribute(name, given, known.attributes[name] if known else None))
            elif name in known.inputs:
                inputs += [None] * (known.inputs[name] + 1 - len(inputs))
                inputs[known.inputs[name]] = given
            else:
                raise NearMiss(f"{known.schema.name} has no {name} at opset {self.opset}")
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs, attributes

    def _operand(self, given: Operand, dtype: ir.DataType | None) -> ir.Value | None:
        if given is None or isinstance(given, ir.Value):
            return given
        if isinstance(given, np.ndarray | np.generic):
            return self.constant(given)
        if isinstance(given, Sequence) and not all(np.isscalar(entry) for entry in given):
            return sizes.vector(self, given)
        if dtype is not None:
            return self.constant(given, dtype)
        integral = np.size(given) == 0 or np.asarray(given).dtype.kind in "iu"  # type: ignore[arg-type]
        return self.constant(given, ir.DataType.INT64 if integral else ir.DataType.FLOAT)

    def constant(self, data: Any, dtype: ir.DataType | None = None) -> ir.Value:
        array = np.asarray(data, None if dtype is None else dtype.numpy())
        return self.stored(self.workspace.spill.keep(array))

    def stored(self, tensor: ir.TensorProtocol) -> ir.Value:
        value = ir.Value(name=self.workspace.fresh_name(), const_value=tensor)
        if (first := self.first_equal(value)) is value:
            self.constants[value] = None
        return first

    def first_equal(self, value: ir.Value) -> ir.Value:
        """The earliest constant with the same contents that can be read here."""
        home = self.anchor.graph if value.graph is None else value.graph
        homes = home, self.workspace.model.graph
        return self.workspace.constants.intern(
            value, lambda other: other.graph in homes or other in self.constants
        )

    def like(self, node: ir.Node, *operands: ir.Value | None, **changes: Any) -> ir.Value:
        """The node again, on other operands and with some attributes changed (None removes)."""
        attributes = {**node.attributes}
        known = signature(node.op_type, self.opset, node.domain)
        for name, given in changes.items():
            attributes.pop(name, None)
            if given is not None:
                attributes[name] = attribute(name, given, known.attributes[name] if known else None)
        twin = ir.Node(
            node.domain, node.op_type, operands, attributes, num_outputs=len(node.outputs)
        )
        return self.add(twin).outputs[0]

    def reshape(self, value: ir.Value, dims: Sequence[Int]) -> ir.Value:
        """The value in this shape, which may be symbolic."""
        if facts(value).shape == tuple(dims):
            return value
        if (target := sizes.constant_target(facts(value).shape, dims)) is not None:
            return self.op("Reshape", value, target)
        literal_zeros = 0 in dims or self.opset >= 14
        return self.op("Reshape", value, list(dims), allowzero=1 if literal_zeros else None)

    def transpose(self, value: ir.Value, perm: Sequence[int]) -> ir.Value:
        if list(perm) == list(range(len(shape(value)))):
            return value
        return self.op("Transpose", value, perm=list(perm))

    def slice(self, value: ir.Value, by_axis: Mapping[int, Cut]) -> ir.Value:
        starts, ends, steps = map(list, zip(*by_axis.values(), strict=True))
        strides = None if set(steps) == {1} else steps
        return self.op("Slice", value, starts=starts, ends=ends, axes=list(by_axis), steps=strides)

    def body(
        self, inputs: Sequence[ir.Value], build: Callable[..., Sequence[ir.Value]]
    ) -> ir.Graph:
        """A subgraph of what `build` makes from the typed `inputs`. It may read outer values."""
        for value in inputs:
            value.name = self.workspace.fresh_name()
            if isinstance(value.type, ir.TensorType):
                dims = None if value.shape is None else value.shape.numpy()
                self.declare(value, value.dtype, dims)
        first = len(self.nodes)
        results = build(*inputs)
        inside = {value for node in self.nodes[first:] for value in node.outputs}
        outputs = [v if v in inside else self.op("Identity", v) for v in results]
        for value in outputs:
            if (known := facts(value).dtype) is not None:
                value.type = ir.TensorType(known)
        self.nodes[first:], nodes = [], self.nodes[first:]
        return ir.Graph(inputs, outputs, nodes=nodes, name=self.workspace.fresh_name())

    def loop_body(
        self, build: Callable[..., Sequence[ir.Value]], *carried: ir.TypeProtocol
    ) -> ir.Graph:
        """A Loop's body. `build` gets the iteration, the condition and the carried variables."""
        counters = [ir.val("", kind, ()) for kind in (ir.DataType.INT64, ir.DataType.BOOL)]
        body = self.body([*counters, *(ir.Value(type=kind) for kind in carried)], build)
        for updated, kind in zip(body.outputs[1:], carried, strict=False):
            updated.type = kind
        return body

    def declare(self, value: ir.Value, dtype: ir.DataType | None, dims: Dims | None) -> ir.Value:
        """State what inference cannot find out about a new value."""
        self.workspace.inference.assign(value, Inferred(dtype, dims))
        return value

    def add(self, node: ir.Node) -> ir.Node:
        """Take a node that was made by hand."""
        node.version = self.workspace.model.opset_imports.get(node.domain, 1)
        for value in node.outputs:
            if value.name is None:
                value.name = self.workspace.fresh_name()
        node.name = self.workspace.fresh_name()
        self.nodes.append(node)
        self.workspace.inference.infer(node)
        objects = self.workspace.format_objection
        if objects and (objection := objects(node)):
            raise NearMiss(objection)
        return node


def _has_type(known: Signature | None, position: int, main_type: str | None) -> bool:
    if known is None:
        return True
    return known.input_types[min(position, len(known.input_types) - 1)] == main_type


def attribute(name: str, given: Any, kind: ir.AttributeType | None) -> ir.Attr:
    if kind == ir.AttributeType.TENSOR:
        return ir.AttrTensor(name, ir.tensor(given) if isinstance(given, np.ndarray) else given)
    if isinstance(given, np.ndarray | np.generic):
        given = given.tolist()
    if kind == ir.AttributeType.INTS:
        require(all(isinstance(n, int) for n in given), f"this opset takes only a constant {name}")
    return ir.convenience.convert_attribute(name, given, kind)
