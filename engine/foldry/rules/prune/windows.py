"""Convolutions and pools of which only some positions are read, or which read only some."""

from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import axis_of, constant, operand, param, rank, shape, static
from foldry.graph.flow import flow
from foldry.graph.operators import ELEMENTWISE
from foldry.graph.parameters import END, Cut, Window, cuts, pads_itself, pads_of, windows
from foldry.rewriting import Builder, expect, is_dequantized, is_private, made_by, producer, rule

_SLIDING = ("AveragePool", "Conv", "LpPool", "MaxPool")
_POINTWISE = (*ELEMENTWISE, "BatchNormalization")


class _Span(NamedTuple):
    """Evenly spaced positions."""

    first: int
    length: int
    step: int


@rule("prune.window", ("Gather", "Slice"))
def prune_window(node: ir.Node, g: Builder) -> ir.Value:
    """Slide a convolution or a pool over only the part of its input that a selection depends on."""
    source = operand(node, 0)
    slider = producer(source, *_SLIDING)
    expect(is_private(source) and slider.graph is node.graph and _slides_plainly(slider))
    x, by_axis, slides = operand(slider, 0), _cuts_of(node), windows(slider)
    needed = {}
    for axis, cut in by_axis.items():
        if axis > 1 and cut.step > 0:
            extent = static(shape(source)[axis])
            first, count = map(static, cut.resolve(extent))
            if 0 < 4 * count <= 3 * extent:
                span = _Span(first, count, cut.step if count > 1 else 1)
                needed[axis], slides[axis - 2] = _narrowed(slides[axis - 2], span, x, axis)
    expect(needed)
    result = g.like(
        slider,
        g.slice(x, needed),
        *slider.inputs[1:],
        auto_pad=None,
        strides=[window.stride for window in slides],
        pads=pads_of(slides),
    )
    if others := {axis: cut for axis, cut in by_axis.items() if axis not in needed}:
        result = g.slice(result, others)
    is_dropped = rank(node.outputs[0]) < rank(source)
    return g.op("Squeeze", result, axes=list(by_axis)) if is_dropped else result


def _slides_plainly(node: ir.Node) -> bool:
    irregular = pads_itself(node) or param(node, "ceil_mode") or len(node.outputs) > 1
    return not irregular and not is_dequantized(*node.inputs)


def _cuts_of(node: ir.Node) -> dict[int, Cut]:
    if node.op_type == "Slice":
        by_axis = cuts(node)
        expect(all(None not in cut for cut in by_axis.values()))
        return by_axis
    source, index = operand(node, 0), operand(node, 1)
    expect(shape(index) in ((), (1,)))
    position = int(constant(index).item())
    return {axis_of(node, rank(source)): Cut(position, position + 1 or END, 1)}


def _narrowed(window: Window, span: _Span, x: ir.Value, axis: int) -> tuple[Cut, Window]:
    """The part of the input that these results need, and the window that gives them from it."""
    extent, stride = static(shape(x)[axis]), window.stride * span.step
    start = span.first * window.stride - window.before
    end = start + (span.length - 1) * stride + static(window.reach)
    expect(start < extent and end > 0)
    padded = window._replace(stride=stride, before=max(-start, 0), after=max(end - extent, 0))
    return Cut(max(start, 0), min(end, extent), 1), padded


@rule("prune.strided-reader", _SLIDING)
def strided_reader(node: ir.Node, g: Builder) -> ir.Value:
    """Compute only the positions that a strided window of size 1 reads of a convolution."""
    source, slides = operand(node, 0), windows(node)
    expect(all((window.kernel, window.before, window.after) == (1, 0, 0) for window in slides))
    strides = [window.stride for window in slides]
    expect(max(strides) > 1 and _slides_plainly(node))
    between: list[ir.Node] = []
    while is_private(source) and (step := made_by(source, *_POINTWISE)):
        between.append(step)
        source = _spatial_operand(step)
    earlier = producer(source, *_SLIDING)
    expect(is_private(source) and earlier.graph is node.graph and _slides_plainly(earlier))
    # A window that does not fit gives no position at any stride, but a pool makes one anyway.
    expect(earlier.op_type == "Conv" or all(static(n) for n in shape(source)[2:]))
    longer = [window.stride * more for window, more in zip(windows(earlier), strides, strict=True)]
    result = g.like(earlier, *earlier.inputs, strides=longer)
    for step in reversed(between):
        result = g.like(step, *(result if value is source else value for value in step.inputs))
        source = step.outputs[0]
    return g.like(node, result, *node.inputs[1:], strides=None)


def _spatial_operand(node: ir.Node) -> ir.Value:
    """The only operand that differs from position to position."""
    dimensions = rank(node.outputs[0])
    found = {operand(node, at) for axis in range(2, dimensions) for at in flow(node, axis)}
    expect(len(found) == 1 and rank(value := found.pop()) == dimensions)
    return value
