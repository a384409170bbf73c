"""Changes of spelling that later phases rely on."""

from itertools import count

import onnx_ir as ir

from foldry.graph.nesting import defined_in, graphs_in, scopes

_OVERRIDABLE_SINCE = 4


def unlist_weights(model: ir.Model, freeze: bool) -> list[str]:
    """Before IR version 4 every initializer is listed as an input, though none can be fed."""
    count = sum(value.is_initializer() for value in model.graph.inputs)
    if model.ir_version >= _OVERRIDABLE_SINCE and not (freeze and count):
        advice = "so no rule may fold them; --freeze-weights makes them constants"
        return [f"Stored tensors are also inputs ({count}), {advice}."] if count else []
    for graph in graphs_in(model.graph):
        fed = [value for value in graph.inputs if not value.is_initializer()]
        graph.inputs.clear()
        graph.inputs.extend(fed)
    if model.ir_version >= _OVERRIDABLE_SINCE:
        return [f"Stored tensors are no longer inputs ({count})."]
    model.ir_version = _OVERRIDABLE_SINCE
    return ["The IR version was raised to 4, so that weights need not be listed as inputs."]


def make_names_unique(model: ir.Model) -> None:
    """Let a name identify one value. Outer graphs keep their names."""
    for scope in scopes(model):
        if len(graphs := graphs_in(scope)) > 1:
            names, seen = Names(scope), set()
            for value in (value for graph in graphs for value in defined_in(graph)):
                if value.name in seen:
                    value.name = names.fresh(str(value.name))
                seen.add(value.name)


class Names:
    """A supply of names that a graph and its bodies do not use."""

    def __init__(self, scope: ir.Graph) -> None:
        self._taken = {value.name for graph in graphs_in(scope) for value in defined_in(graph)}
        self._counter = count(1)

    def fresh(self, stem: str) -> str:
        while (name := f"{stem}_{next(self._counter)}") in self._taken:
            pass
        return name
