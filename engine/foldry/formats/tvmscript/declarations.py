"""Reading the declarations of buffers, and attributes."""

import ast

from foldry.formats.tvmscript.expressions import Expressions
from foldry.formats.tvmscript.syntax import ScriptError, arguments, elements, unsupported
from foldry.formats.tvmscript.typing_rules import typed
from foldry.loops.ir import Attribute, Buffer, Const, Expr, Target, Var
from foldry.loops.operators import INTEGERS, is_zero
from foldry.loops.traversal import read

MAX_RANK = 32
_OPTIONS = ("dtype", "data", "strides", "elem_offset", "scope", "align", "offset_factor", "layout")
_DEFAULT_ALIGNMENT = {"align": (-1, 0, 64), "offset_factor": (0,)}


def buffer(context: Expressions, name: str, call: ast.Call, *leading: str) -> Buffer:
    """From a call of `T.Buffer` or its like. `leading` names the arguments before the shape."""
    given = arguments(call, *leading, "shape", optional=_OPTIONS)
    for option in ("data", "strides", "layout"):
        if option in given and elements(given[option]):
            raise unsupported(given[option], f"a buffer with `{option}`")
    if "elem_offset" in given and not is_zero(context.expr(given["elem_offset"])):
        raise unsupported(given["elem_offset"], "a buffer with `elem_offset`")
    dtype = context.dtype(given["dtype"]) if "dtype" in given else "float32"
    scope = context.text(given["scope"]) if "scope" in given else "global"
    alignment = {
        option: value
        for option, defaults in _DEFAULT_ALIGNMENT.items()
        if option in given and (value := whole_number(context, given[option])) not in defaults
    }
    return Buffer(name, _shape(context, given["shape"]), dtype, scope, alignment)


def whole_number(context: Expressions, node: ast.expr) -> int:
    if not isinstance(value := context.integer(node), Const):
        raise ScriptError(node, "expected a constant")
    return int(value.value)


def _shape(context: Expressions, node: ast.expr) -> tuple[Expr, ...]:
    if isinstance(named := context.meaning(node), tuple):
        shape = tuple(typed(node, size) for size in named)
    else:
        shape = tuple(_size(context, size) for size in elements(node))
    if len(shape) > MAX_RANK:
        raise ScriptError(node, f"a buffer can have at most {MAX_RANK} axes", "limit-exceeded")
    if read(shape):
        raise unsupported(node, "a shape that is read from memory")
    if any(s.dtype not in INTEGERS or (isinstance(s, Const) and s.value < 0) for s in shape):
        raise ScriptError(node, "sizes must be integers, and not negative")
    return shape


def _size(context: Expressions, node: ast.expr) -> Expr:
    """A size may be quoted, and then declares the variables in it."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return context.expr(node)
    try:
        quoted = ast.parse(node.value, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ScriptError(node, "the quoted size is not an expression") from None
    for part in ast.walk(quoted):
        ast.copy_location(part, node)
        if isinstance(part, ast.Name) and part.id not in context.dialects:
            context.names.setdefault(part.id, Var(part.id))
    return context.expr(quoted)


def attributes(context: Expressions, node: ast.expr) -> dict[str, Attribute]:
    if not isinstance(node, ast.Dict):
        raise ScriptError(node, "expected a dictionary")
    found = {}
    for key, value in zip(node.keys, node.values, strict=True):
        name = context.text(key or node)
        if name.startswith("pragma_import"):  # TVM would load or compile what it names.
            raise unsupported(value, f"importing foreign code with {name!r}")
        today = "tirx" + name.removeprefix("tir") if name.startswith("tir.") else name
        found[today] = _attribute(context, value)
    return found


def _attribute(context: Expressions, node: ast.expr) -> Attribute:
    match node:
        case ast.Dict():
            return attributes(context, node)
        case ast.List() | ast.Tuple():
            return [_attribute(context, item) for item in node.elts]
        case ast.Constant(value=str() as text):
            return text
        case ast.Call() if context.member(node) == "target":
            settings = _attribute(context, arguments(node, "config")["config"])
            if isinstance(settings, str) and " " in settings:
                raise ScriptError(node, "today's TVM takes a target's options as a dictionary")
            return Target(settings)
    if not isinstance(value := context.operand(node), int | float | Const):
        raise unsupported(node, "an attribute that is not a constant")
    # Older releases print `T.bool(True)`, with which today's cannot build.
    constant = typed(node, value)
    return constant == Const(True, "bool") if constant.dtype == "bool" else value
