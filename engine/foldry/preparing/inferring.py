"""Shapes, before folding has run."""

from collections.abc import Sequence

import onnx_ir as ir

from foldry import rules
from foldry.graph.facts import facts
from foldry.rewriting.driver import rewrite
from foldry.rewriting.rule import Rule
from foldry.sites import Log
from foldry_schemas.options import Options


def inferred_copy(model: ir.Model, steps: Sequence[Rule] = ()) -> tuple[ir.Model, Log]:
    """A copy whose values have facts, after these rules. Inference reads only stored constants."""
    storing = [rule for rule in rules.all_rules() if rule.name == "fold.constant-node"]
    return rewrite(model.clone(), [*storing, *steps], Options())


def inferred_graph(model: ir.Model) -> ir.Graph:
    """A copy of the main graph whose inputs and outputs have facts, through functions too."""
    return rewrite(model.clone(), rules.select(Options(passes=[])), Options())[0].graph


def declared_shapes(twin: ir.Graph) -> list[ir.Shape | None]:
    """The shapes of an inferred graph's outputs, in sizes and in the names that its inputs use."""
    names = {
        dim: declared
        for value in twin.inputs
        for dim, declared in zip(facts(value).shape or (), value.shape or (), strict=False)
    }
    return [
        None
        if dims is None
        else ir.Shape([d if isinstance(d, int) else names.get(d) for d in dims])
        for dims in (facts(value).shape for value in twin.outputs)
    ]


def output_shapes(model: ir.Model) -> dict[ir.Value, ir.Shape | None]:
    """Each output's shape: the sizes that inference proves, and otherwise the declared names."""
    shapes: dict[ir.Value, ir.Shape | None] = {}
    for output, twin in zip(model.graph.outputs, inferred_graph(model).outputs, strict=True):
        declared = output.shape if isinstance(output.type, ir.TensorType) else None
        if (dims := facts(twin).shape) is None:
            shapes[output] = declared
            continue
        names = [dim if isinstance(dim, ir.SymbolicDim) else None for dim in declared or ()]
        pairs = zip(dims, names if len(names) == len(dims) else [None] * len(dims), strict=True)
        shapes[output] = ir.Shape([dim if isinstance(dim, int) else name for dim, name in pairs])
    return shapes
