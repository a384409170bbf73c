"""Reading the heads of loops, and the axes of blocks."""

import ast
from dataclasses import replace

from foldry.formats.tvmscript import declarations
from foldry.formats.tvmscript.expressions import Expressions
from foldry.formats.tvmscript.syntax import (
    ScriptError,
    arguments,
    dotted,
    elements,
    target_names,
    unsupported,
)
from foldry.formats.tvmscript.typing_rules import span
from foldry.loops.ir import Axis, AxisKind, Const, Expr, For, LoopKind, Var
from foldry.loops.operators import cast, common_type

_LOOP_KINDS: dict[str, LoopKind] = {
    "serial": "serial",
    "parallel": "parallel",
    "vectorized": "vectorized",
    "unroll": "unroll",
    "thread_binding": "thread_binding",
}
_AXIS_KINDS: dict[str, AxisKind] = {
    "spatial": "spatial",
    "S": "spatial",
    "reduce": "reduce",
    "R": "reduce",
    "scan": "scan",
    "opaque": "opaque",
}


def loop_heads(context: Expressions, node: ast.For) -> list[For]:
    """The loops of a `for` statement, from the outside in, without their bodies."""
    call = node.iter
    kind = "serial" if dotted(call) == "range" else context.member(call)
    if not isinstance(call, ast.Call) or kind not in (*_LOOP_KINDS, "grid") or node.orelse:
        raise ScriptError(call, "a loop runs over range, T.grid, T.serial or their like")
    if kind == "grid":
        if call.keywords:
            raise unsupported(call.keywords[0], "a keyword in T.grid")
        names = target_names(node.target, len(call.args))
        ranges = (_range(context, size, [size]) for size in call.args)
        return [_head(name, *bounds) for name, bounds in zip(names, ranges, strict=True)]
    third = "thread" if kind == "thread_binding" else "step"
    given = arguments(call, "start", optional=("stop", third, "annotations"))
    if kind == "thread_binding" and "thread" not in given:
        given["thread"] = given.pop("stop", call)
    if "step" in given and declarations.whole_number(context, given["step"]) != 1:
        raise unsupported(given["step"], "a loop with a step")
    ends = [given[end] for end in ("start", "stop") if end in given]
    head = _head(target_names(node.target, 1)[0], *_range(context, call, ends))
    if "thread" in given:
        head = replace(head, thread=context.text(given["thread"]))
    if "annotations" in given:
        head = replace(head, annotations=declarations.attributes(context, given["annotations"]))
    return [replace(head, kind=_LOOP_KINDS[kind])]


def axes(
    context: Expressions, target: ast.expr, call: ast.Call, loops: dict[Var, For]
) -> list[Axis]:
    """From `target = T.axis...(...)`, within `loops`."""
    kind = context.member(call).removeprefix("axis.")
    if kind == "remap":
        return _remap(context, target, call, loops)
    if kind not in _AXIS_KINDS:
        raise unsupported(call, dotted(call))
    given = arguments(call, "dom", "binding", optional=("dtype",))
    start, extent = _range(context, given["dom"], elements(given["dom"]))
    value = context.integer(given["binding"])
    dtype = common_type(extent.dtype, "int32")
    var = Var(target_names(target, 1)[0], dtype)
    return [Axis(var, _AXIS_KINDS[kind], *(cast(e, dtype) for e in (extent, value, start)))]


def _remap(
    context: Expressions, target: ast.expr, call: ast.Call, loops: dict[Var, For]
) -> list[Axis]:
    given = arguments(call, "kinds", "bindings", optional=("dtype",))
    kinds, bindings = context.text(given["kinds"]), elements(given["bindings"])
    if len(kinds) != len(bindings) or set(kinds) - {"S", "R"}:
        raise ScriptError(given["kinds"], "expected one letter, S or R, for each loop variable")
    found = []
    for name, kind, binding in zip(target_names(target, len(kinds)), kinds, bindings, strict=True):
        if not isinstance(var := context.meaning(binding), Var) or var not in loops:
            raise ScriptError(binding, "expected the variable of a loop. Use T.axis.spatial")
        loop = loops[var]
        found.append(Axis(Var(name, var.dtype), _AXIS_KINDS[kind], loop.extent, var, loop.start))
    return found


def _range(context: Expressions, node: ast.expr, ends: list[ast.expr]) -> tuple[Expr, Expr]:
    if len(ends) not in (1, 2):
        raise ScriptError(node, "expected an extent, or a start and a stop")
    *start, stop = map(context.integer, ends)
    return span(node, start[0] if start else Const(0), stop)


def _head(name: str, start: Expr, extent: Expr) -> For:
    return For(Var(name, extent.dtype), extent, (), start=start)
