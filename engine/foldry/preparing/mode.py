"""`--mode`: whether batch normalization and dropout behave as in training."""

from collections import Counter

import onnx_ir as ir

from foldry.graph.facts import is_literal, operand, optional_operand
from foldry.graph.nesting import all_nodes, scopes
from foldry.graph.operators import is_random, kind
from foldry.preparing.tidying import Names
from foldry_schemas.errors import FoldryError

DROPOUT_SWITCH_OPSET = 12
_NORM_SWITCH_OPSET = 14
"""Before it, a batch normalization trains if it has more than one output."""
_STATISTICS = ("running_mean", "running_var", "saved_mean", "saved_var")
_MEAN, _VARIANCE = 3, 4


def lacks_training_switch(model: ir.Model) -> bool:
    return model.opset_imports[""] < DROPOUT_SWITCH_OPSET and any(
        kind(node) == "Dropout" for node in all_nodes(model)
    )


def set_mode(model: ir.Model, *, training: bool) -> list[str]:
    if training and lacks_training_switch(model):
        raise FoldryError(
            "cannot-comply",
            f"Dropout has no training mode at opset {model.opset_imports['']}. "
            f"Add --opset {DROPOUT_SWITCH_OPSET} or later.",
        )
    changed: Counter[str] = Counter()
    for scope in scopes(model):
        names, opset = Names(scope), scope.opset_imports.get("", model.opset_imports[""])
        for node in list(scope.all_nodes()):
            if kind(node) == "Dropout":
                changed["Dropout"] += _switch_dropout(node, training, names)
            elif kind(node) == "BatchNormalization":
                changed["BatchNormalization"] += _switch_norm(node, training, opset, names)
    mode = "training" if training else "inference"
    return [f"{name} was switched to {mode} mode ({n})." for name, n in changed.items() if n]


def _switch_dropout(node: ir.Node, training: bool, names: Names) -> bool:
    switch = optional_operand(node, 2)
    settled = switch is None or (
        not switch.is_graph_input() and ir.convenience.get_const_tensor(switch) is not None
    )
    if settled and is_random(node) == training:
        return False
    if training:
        on = ir.node("Constant", [], {"value": ir.tensor(True, ir.DataType.BOOL)})
        on.outputs[0].name = names.fresh("training")
        node.prepend(on)
        node.resize_inputs(3)
        node.replace_input_with(2, on.outputs[0])
    else:
        node.resize_inputs(1)
    return True


def _switch_norm(node: ir.Node, training: bool, opset: int, names: Names) -> bool:
    switch = node.attributes.pop("training_mode", None)
    if training and opset >= _NORM_SWITCH_OPSET:
        node.attributes.add(ir.AttrInt64("training_mode", 1))
    if training == (len(node.outputs) > 1):
        return switch is not None and switch.is_ref()
    if training:
        _add_statistics(node, 3 if opset >= _NORM_SWITCH_OPSET else 5, names)
    else:
        _pass_statistics_through(node)
    return True


def _add_statistics(node: ir.Node, outputs: int, names: Names) -> None:
    node.resize_outputs(outputs)
    for value, stem in zip(node.outputs[1:], _STATISTICS, strict=False):
        value.name = names.fresh(stem)
    # ONNX Runtime updates the statistics in place, so no other reader may share them.
    for position in (_MEAN, _VARIANCE):
        stored = operand(node, position)
        if is_literal(stored) and len(stored.uses()) > 1 and stored.graph is not None:
            own = ir.Value(name=names.fresh(str(stored.name)), const_value=stored.const_value)
            stored.graph.register_initializer(own)
            node.replace_input_with(position, own)


def _pass_statistics_through(node: ir.Node) -> None:
    """Inference leaves the mean and the variance as they are."""
    for old, position in zip(node.outputs[1:], (_MEAN, _VARIANCE) * 2, strict=False):
        if old.uses() or old.is_graph_output():
            new = ir.Value(name=old.name, type=old.type, shape=old.shape, doc_string=old.doc_string)
            node.append(ir.Node("", "Identity", [node.inputs[position]], outputs=[new]))
            old.replace_all_uses_with(new, replace_graph_outputs=True)
    node.resize_outputs(1)
