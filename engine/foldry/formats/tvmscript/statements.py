"""Reading the statements of a function."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from foldry.formats.tvmscript import declarations, iteration, syntax
from foldry.formats.tvmscript.expressions import Expressions
from foldry.formats.tvmscript.syntax import ScriptError, arguments, dotted, unsupported
from foldry.formats.tvmscript.typing_rules import converted
from foldry.loops import ir
from foldry.loops.linear import size
from foldry.loops.traversal import allocated, read, variables, written

BLOCKS = ("sblock", "block")
_ALLOCATIONS = ("sblock_alloc_buffer", "alloc_buffer", "decl_buffer")


@dataclass
class Frame:
    """What has been declared in a block so far. `level` is that of its own statements."""

    level: int
    axes: list[ir.Axis] = field(default_factory=list)
    allocations: list[ir.Buffer] = field(default_factory=list)
    attributes: dict[str, ir.Attribute] = field(default_factory=dict)
    predicate: ir.Expr | None = None
    init: ir.Body = ()
    # The variables bound inside it, which its own declarations cannot use.
    inner: set[ir.Var] = field(default_factory=set)


class Statements:
    def __init__(self, context: Expressions, has_blocks: bool) -> None:
        self.context, self.has_blocks = context, has_blocks
        self.root = self.frame = Frame(0)
        self.level = 0
        self.loops: dict[ir.Var, ir.For] = {}

    def body(self, nodes: list[ast.stmt]) -> ir.Body:
        last_assigned = {name: node for node in nodes for name in _assigned(node)}
        found: list[ir.Statement] = []
        for node in nodes:
            changing = {name for name in _assigned(node) if last_assigned[name] is not node}
            found += self._statement(node, changing)
        return tuple(found)

    @contextmanager
    def _nested(self, node: ast.stmt, levels: int = 1) -> Iterator[None]:
        self.level += levels
        if self.level > syntax.MAX_NESTING:
            raise syntax.too_deep(node, "loops, blocks and branches are", syntax.MAX_NESTING)
        with self.context.scope():
            yield
        self.level -= levels

    def _inner(self, node: ast.stmt, nodes: list[ast.stmt]) -> ir.Body:
        with self._nested(node):
            return self.body(nodes)

    def _statement(self, node: ast.stmt, changing: set[str]) -> ir.Body:
        match node:
            case ast.For():
                return self._loops(node)
            case ast.If():
                condition = self.context.condition(node.test)
                arms = (self._inner(node, arm) for arm in (node.body, node.orelse))
                return (ir.If(condition, *arms),)
            case ast.With(items=[ast.withitem(ast.Call() as call, None)]):
                return self._with(node, call)
            case ast.Assign(targets=[target]):
                return self._assign(target, node.value, changing)
            case ast.AugAssign():
                value = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
                return self._assign(node.target, value, changing)
            case ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value):
                return self._annotated(name, node.annotation, value, name in changing)
            case ast.Expr(ast.Call() as call):
                self._directive(call)
            case _ if not syntax.is_inert(node):
                raise unsupported(node, f"a statement of the kind `{type(node).__name__}`")
        return ()

    def _loops(self, node: ast.For) -> ir.Body:
        heads = iteration.loop_heads(self.context, node)
        with self._nested(node, len(heads) or 1):
            for head in heads:
                self.loops[head.var] = head
                self._bind(head.var)
            body = self.body(node.body)
        for head in reversed(heads):
            body = (replace(head, body=body),)
        return body

    def _with(self, node: ast.With, call: ast.Call) -> ir.Body:
        member = self.context.member(call)
        if member == "init":
            self._own_frame(call).init += self._inner(node, node.body)
            return ()
        if member not in BLOCKS:
            raise unsupported(call, dotted(call) or "this `with`")
        given = arguments(call, optional=("name",))
        name = self.context.text(given["name"]) if given else ""
        outer, self.frame = self.frame, Frame(self.level + 1)
        body = self._inner(node, node.body)
        own, self.frame = self.frame, outer
        _require_order(node, own, body)
        axes, allocations = tuple(own.axes), tuple(own.allocations)
        return (ir.Block(name, axes, body, own.init, own.predicate, allocations, own.attributes),)

    def _own_frame(self, call: ast.Call) -> Frame:
        if self.frame is self.root or self.level != self.frame.level:
            raise ScriptError(call, f"{dotted(call)} belongs directly in a block")
        return self.frame

    def _directive(self, call: ast.Call) -> None:
        match self.context.member(call):
            case "where":
                predicate = self.context.condition(arguments(call, "predicate")["predicate"])
                if self._own_frame(call).predicate is not None:
                    raise ScriptError(call, "a block has one T.where. Join the two with `and`")
                self.frame.predicate = predicate
            case "sblock_attr" | "block_attr":
                found = declarations.attributes(self.context, arguments(call, "attrs")["attrs"])
                self._own_frame(call).attributes.update(found)
            case "evaluate":
                self.context.expr(arguments(call, "value")["value"])
            case "reads" | "writes":
                pass
            case _:
                raise unsupported(call, f"calling {dotted(call) or 'this'} here")

    def _assign(self, target: ast.expr, value: ast.expr, changing: set[str]) -> ir.Body:
        context = self.context
        member = context.member(value) if isinstance(value, ast.Call) else ""
        if isinstance(value, ast.Call) and member.startswith("axis."):
            axes = iteration.axes(context, target, value, self.loops)
            self._own_frame(value).axes += axes
            context.names.update({axis.var.name: axis.var for axis in axes})
            return ()
        if isinstance(target, ast.Subscript):
            return self._store(context.element(target), value)
        [name] = syntax.target_names(target, 1)
        if isinstance(value, ast.Call) and member in _ALLOCATIONS:
            return self._allocate(declarations.buffer(context, name, value))
        if isinstance(value, ast.Call) and member in ("bind", "Bind", "meta_var"):
            return self._define(name, context.expr(arguments(value, "expr")["expr"]), False)
        if isinstance(scalar := context.names.get(name), ir.Load):
            return self._store(scalar, value)
        if isinstance(single := context.names.get(name), ir.Buffer) and _is_single(single):
            return self._store(ir.Load(single, (ir.Const(0),)), value)
        return self._define(name, context.expr(value), name in changing)

    def _store(self, element: ir.Load, node: ast.expr) -> ir.Body:
        value = converted(node, self.context.operand(node), element.dtype)
        return (ir.Store(element.buffer, element.indices, value),)

    def _allocate(self, buffer: ir.Buffer) -> ir.Body:
        self.context.names[buffer.name] = buffer
        direct = self.has_blocks and self.level == self.frame.level
        if not direct or variables(buffer.shape) & self.frame.inner:
            return (ir.Allocate(buffer),)
        self.frame.allocations.append(buffer)
        return ()

    def _annotated(self, name: str, annotation: ast.expr, node: ast.expr, changes: bool) -> ir.Body:
        context = self.context
        if context.member(annotation) == "let":
            return self._define(name, context.expr(node), False)
        if isinstance(annotation, ast.Subscript) and context.member(annotation.value) == "let":
            annotation, changes = annotation.slice, False
        value = converted(node, context.operand(node), context.dtype(annotation))
        return self._define(name, value, changes)

    def _define(self, name: str, value: ir.Expr, changes: bool) -> ir.Body:
        """A name that is assigned again is a buffer of one element, as it is in TVM."""
        if changes:
            buffer = ir.Buffer(name, (ir.Const(1),), value.dtype, "local")
            self.context.names[name] = scalar = ir.Load(buffer, (ir.Const(0),))
            return ir.Allocate(buffer), ir.Store(buffer, scalar.indices, value)
        if isinstance(value, ir.Const):
            self.context.names[name] = value
            return ()
        return (ir.Let(self._bind(ir.Var(name, value.dtype)), value),)

    def _bind(self, var: ir.Var) -> ir.Var:
        self.context.names[var.name] = var
        self.frame.inner.add(var)
        return var


def _is_single(buffer: ir.Buffer) -> bool:
    return [size(extent) for extent in buffer.shape] == [1]


def _require_order(node: ast.With, block: Frame, body: ir.Body) -> None:
    """Wherever they are written, a block's axes and T.where run first, and then its T.init."""
    lets = {statement.var for statement in body if isinstance(statement, ir.Let)}
    late = {statement.buffer for statement in body if isinstance(statement, ir.Allocate)}
    head = (*block.axes, *filter(None, [block.predicate]))
    inside = {*block.inner, *(axis.var for axis in block.axes), *block.allocations, *late}
    if _mentioned(head) & inside:
        raise ScriptError(node, "a block's axes and T.where can only use variables around it")
    if _mentioned(block.init) & {*lets, *late}:
        raise ScriptError(node, "T.init runs first, and cannot use what the block computes")


def _mentioned(nodes: tuple[ir.Node, ...]) -> set[ir.Var | ir.Buffer]:
    shapes = (extent for buffer in allocated(nodes) for extent in buffer.shape)
    return {*variables((*nodes, *shapes)), *read(nodes), *written(nodes)}


def _assigned(statement: ast.stmt) -> Iterator[str]:
    """The names that plain assignments in the statement, at any depth, give a value."""
    pending = [statement]
    while pending:
        match node := pending.pop():
            case (
                ast.Assign(targets=[ast.Name(name)])
                | ast.AugAssign(target=ast.Name(name))
                | ast.AnnAssign(target=ast.Name(name))
            ):
                yield name
            case _:
                pending += (*getattr(node, "body", ()), *getattr(node, "orelse", ()))
