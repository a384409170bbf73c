"""Reading a `prim_func`: its signature, the declarations at its top, and its root block."""

import ast
from dataclasses import replace

from foldry.formats.tvmscript import declarations
from foldry.formats.tvmscript.expressions import Expressions
from foldry.formats.tvmscript.statements import BLOCKS, Statements
from foldry.formats.tvmscript.syntax import (
    ScriptError,
    arguments,
    dotted,
    elements,
    is_inert,
    target_names,
    unsupported,
)
from foldry.loops.ir import Attribute, Axis, Block, Buffer, Const, For, Function, Let, Var
from foldry.loops.operators import DTYPES
from foldry.loops.traversal import allocated, sizes, variables, walk

_DECORATOR_OPTIONS = ("private", "s_tir", "check_well_formed")


def function(context: Expressions, node: ast.FunctionDef) -> Function:
    decorator, *more = node.decorator_list
    if more:
        raise unsupported(more[0], "a second decorator")
    options = {}
    if isinstance(decorator, ast.Call):
        options = arguments(decorator, optional=_DECORATOR_OPTIONS)
    private = "private" in options and context.expr(options["private"]) == Const(True, "bool")
    if node.returns and not (isinstance(node.returns, ast.Constant) and node.returns.value is None):
        raise unsupported(node.returns, "returning a value")
    members = {context.member(call) for call in ast.walk(node) if isinstance(call, ast.Call)}
    with context.scope():
        header = _Header(context, node)
        rest = [statement for statement in node.body if not header.declares(statement)]
        statements = Statements(context, bool(members & {*BLOCKS, "sblock_alloc_buffer"}))
        parameters = header.parameters()
        body = statements.body(rest)
    allocations = tuple(statements.root.allocations)
    result = Function(node.name, parameters, body, allocations, header.attributes, private=private)
    if unbound := _unbound(result):
        var = min(unbound, key=lambda var: var.name)
        complaint = f"no parameter's shape gives `{var.name}` a value. Make it a parameter"
        raise ScriptError(header.declared.get(var, node), complaint)
    match body:
        case (Block("root", (), inner, (), None, own, attributes),):
            return replace(
                result, body=inner, allocations=allocations + own, root_attributes=attributes
            )
    return result


def _unbound(function: Function) -> set[Var]:
    """The variables that are used, in a temporary's shape too, but never get a value."""
    shapes = (size for buffer in allocated(function) for size in buffer.shape)
    bound = (node.var for node in walk(function) if isinstance(node, For | Let | Axis))
    return variables((function, *shapes)) - {*bound, *sizes(function), *function.parameters}


class _Header:
    """The parameters, and the statements that say more about them and about the function."""

    def __init__(self, context: Expressions, node: ast.FunctionDef) -> None:
        self.context, self.node = context, node
        self.attributes: dict[str, Attribute] = {}
        self.declared: dict[Var, ast.AST] = {
            var: node for var in context.names.values() if isinstance(var, Var)
        }
        signature = node.args
        extras = (signature.vararg, signature.kwarg, *signature.kwonlyargs, *signature.posonlyargs)
        for extra in filter(None, (*extras, *signature.defaults)):
            raise unsupported(extra, "a parameter that is optional, or not plainly positional")
        # Scalars first: the shapes of the buffers may use them.
        self.scalars = {
            arg.arg: Var(arg.arg, dtype)
            for arg in signature.args
            if arg.annotation and (dtype := context.member(arg.annotation)) in DTYPES
        }
        context.names.update(self.scalars)
        # None stands for a handle that has no buffer yet.
        self.found: dict[str, Buffer | Var | None] = {}
        for arg in signature.args:
            if arg.arg in self.found:
                raise ScriptError(arg, f"`{arg.arg}` names two parameters")
            self.found[arg.arg] = self.scalars.get(arg.arg) or self._buffer(arg)

    def _buffer(self, arg: ast.arg) -> Buffer | None:
        annotation = arg.annotation
        if isinstance(annotation, ast.Subscript):  # The oldest spelling: T.Buffer[shape, dtype].
            call = ast.Call(annotation.value, elements(annotation.slice), [])
            annotation = ast.copy_location(call, annotation)
        member = self.context.member(annotation) if annotation else ""
        if member == "handle":
            return None
        if member != "Buffer" or not isinstance(annotation, ast.Call):
            raise ScriptError(arg, f"annotate `{arg.arg}` with T.Buffer(...), T.handle or a type")
        buffer = self.context.names[arg.arg] = declarations.buffer(
            self.context, arg.arg, annotation
        )
        return buffer

    def parameters(self) -> tuple[Buffer | Var, ...]:
        for arg in self.node.args.args:
            if self.found[arg.arg] is None:
                raise ScriptError(arg, f"the handle `{arg.arg}` needs a T.match_buffer")
        return tuple(filter(None, self.found.values()))

    def declares(self, statement: ast.stmt) -> bool:
        """Take the statement in, if it is a declaration."""
        context = self.context
        match statement:
            case ast.Expr(ast.Call() as call) if context.member(call) == "func_attr":
                attributes = declarations.attributes(context, arguments(call, "attrs")["attrs"])
                self.attributes.update(attributes)
            case ast.Assign([target], ast.Call() as call) if context.member(call) == "match_buffer":
                self._match(target_names(target, 1)[0], call)
            case ast.Assign([target], value) if all(map(self._is_size, elements(value))):
                calls = elements(value)
                for name, size in zip(target_names(target, len(calls)), calls, strict=True):
                    self._size(name, size)
            case _:
                return is_inert(statement)
        return True

    def _match(self, name: str, call: ast.Call) -> None:
        handle = dotted(call.args[0]) if call.args else ""
        if handle not in self.found or self.found[handle] is not None:
            raise unsupported(call, "T.match_buffer on anything but a T.handle of its own")
        buffer = declarations.buffer(self.context, name, call, "param")
        self.found[handle] = self.context.names[name] = buffer

    def _is_size(self, node: ast.expr) -> bool:
        member = self.context.member(node)
        return isinstance(node, ast.Call) and (
            member == "var" or (member in DTYPES and not node.args)
        )

    def _size(self, name: str, call: ast.expr) -> None:
        assert isinstance(call, ast.Call)
        member = self.context.member(call)
        dtype = self.context.dtype(arguments(call, "dtype")["dtype"]) if member == "var" else member
        # A size that the signature has used may be declared once more.
        if not isinstance(self.context.names.get(name), Var):
            var = self.context.names[name] = Var(name, dtype)
            self.declared[var] = call
