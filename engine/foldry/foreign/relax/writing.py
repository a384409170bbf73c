"""The statements that replace a stretch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import onnx_ir as ir

from foldry.foreign.origins import Untouched, source_of, steps
from foldry.foreign.relax.building import blank_inference, forget_facts
from foldry.foreign.relax.listing import Constants, Listing
from foldry.foreign.relax.lowering import lower
from foldry.foreign.relax.splitting import RETURN, Part
from foldry.foreign.relax.terms import Call, Tensor, values_in, with_values
from foldry.graph.facts import facts
from foldry.shapes.registry import Inferred


def statements(
    part: Part, model: ir.Model, constants: Constants, taken: set[str], prefix: str
) -> list[str]:
    """They bind the part's results under their old names. New names are added to `taken`."""
    graph, stretch = _inferred(part, model), part.stretch
    calls, aliases = _calls(graph)
    outputs = (aliases.get(value, value) for value in graph.outputs)
    results = {n: with_values(term, lambda _: next(outputs)) for n, term in part.results.items()}

    # A name that an operand has too is bound only when that operand is no longer needed.
    free = {*stretch.bound} - {RETURN} - {text.partition("[")[0] for text in stretch.inputs}
    *_, last = results
    direct = {v: name for name, v in results.items() if isinstance(v, ir.Value) and name in free}
    reusable, numbers = free - results.keys(), count()

    def fresh(value: ir.Value | None) -> str:
        if value in direct:
            return direct[value]
        if value is not None and value.name in reusable:
            reusable.remove(str(value.name))
            return str(value.name)
        taken.add(name := next(n for number in numbers if (n := f"lv{number}") not in taken))
        return name

    sizes = {name: name for name in stretch.scope.names}
    listing = Listing(constants, sizes, fresh, prefix)
    listing.names.update(zip(graph.inputs, stretch.inputs, strict=True))
    for made in calls:
        listing.add(made, _static_type)
    lines, texts = listing.lines, {name: listing.text(term) for name, term in results.items()}
    if any(name not in free for name in results if name != last):
        for name in [name for name, text in texts.items() if text != name or name not in free]:
            lines.append(f"{(spare := fresh(None))} = {texts[name]}")
            texts[name] = spare
    for name, text in texts.items():
        # A branch's result is its last binding.
        is_last = bool(lines) and lines[-1].startswith((f"{name}:", f"{name} "))
        if name == RETURN:
            lines.append(f"return {text}")
        elif text != name or (name == last and not is_last):
            lines.append(f"{name} = {text}")
    return lines


def _static_type(value: ir.Value) -> Tensor | None:
    """TVM infers symbolic sizes itself, and may spell them otherwise."""
    known = facts(value)
    if known.dtype is None or known.shape is None:
        return None
    return Tensor(known.dtype, known.shape) if all(type(n) is int for n in known.shape) else None


def _inferred(part: Part, model: ir.Model) -> ir.Graph:
    """A copy whose facts have the script's own symbols."""
    forget_facts(model := model.clone())
    inference = blank_inference()
    for value, (_, type) in zip(model.graph.inputs, part.stretch.inputs.values(), strict=True):
        inference.assign(value, Inferred(type.dtype, type.dims))
    for node in model.graph:
        if node.op_type == "Constant":
            node.outputs[0].const_value = ir.convenience.get_const_tensor(node.outputs[0])
        else:
            inference.infer(node)
    return model.graph


def _calls(graph: ir.Graph) -> tuple[list[Call], dict[ir.Value, ir.Value]]:
    """Backwards, to leave out nodes that only compute shapes. Also the values passed on."""
    needed, calls, passed = {*graph.outputs}, [], {}
    for step in reversed([*_steps(graph)]):
        if needed.isdisjoint(step.outputs) or step.outputs[0].const_value is not None:
            continue
        made = _again(step) if isinstance(step, Untouched) else lower(step)
        if isinstance(made, ir.Value):
            passed[step.outputs[0]] = made
        else:
            if made.result is None:
                made.result = step.outputs[0] if len(step.outputs) == 1 else (*step.outputs,)
            made.result = with_values(made.result, lambda v: v if v in needed else None)
            calls.append(made)
        needed.update(values_in(made))
    aliases: dict[ir.Value, ir.Value] = {}
    for value, source in reversed(passed.items()):
        aliases[value] = aliases.get(source, source)
    return [with_values(made, lambda v: aliases.get(v, v)) for made in reversed(calls)], aliases


def _steps(graph: ir.Graph) -> Iterator[Untouched | ir.Node]:
    """A call can be written as it came only if the graph still has all its operands."""
    nodes: dict[object, list[ir.Node]] = {}
    for node in graph:
        nodes.setdefault(source_of(node), []).append(node)
    for step in steps(graph):
        if isinstance(step, Untouched) and None in step.inputs:
            yield from nodes[step.source]
        else:
            yield step


def _again(step: Untouched) -> Call:
    made = step.source
    assert isinstance(made, Call)
    inputs, outputs = iter(step.inputs), iter(step.outputs)
    result = with_values(made.result, lambda _: next(outputs))
    again: Call = with_values(made, lambda _: next(inputs))
    return replace(again, result=result)
