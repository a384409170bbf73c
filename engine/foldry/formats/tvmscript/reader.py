"""Reading a file: its imports, its constants, and its functions, alone or in a module."""

import ast

from foldry.formats.tvmscript import declarations
from foldry.formats.tvmscript.expressions import Expressions, Meaning
from foldry.formats.tvmscript.functions import function
from foldry.formats.tvmscript.syntax import (
    Script,
    ScriptError,
    arguments,
    dotted,
    elements,
    is_inert,
    names_bound,
    target_names,
)
from foldry.loops.ir import Attribute, Const, Function, Module, Var


def parse(text: str) -> Module:
    """Raises FoldryError, with the line and the column, for what is wrong or not supported."""
    script = Script(text)
    try:
        return _Reader(script.sizes).file(script.tree)
    except ScriptError as error:
        raise script.explain(error) from None


def read_alone(script: Script, node: ast.FunctionDef) -> Function:
    """One function of a script that holds other things too. Raises `ScriptError`."""
    reader = _Reader(script.sizes)
    for statement in script.tree.body:
        if statement.lineno >= node.lineno or isinstance(statement, ast.ClassDef):
            break
        try:
            reader.preamble(statement)
        except ScriptError:
            for name in names_bound(statement):
                reader.context.names.pop(name, None)
    return function(reader.context, node)


def _foreign(node: ast.stmt) -> ScriptError:
    advice = "Only TensorIR is read: give the @T.prim_func functions alone"
    if not isinstance(node, ast.FunctionDef):
        return ScriptError(node, f"this statement is not supported in a module. {advice}")
    decorator = dotted(node.decorator_list[0]) if node.decorator_list else ""
    kind = "a Relax function" if decorator.endswith("function") else "not a @T.prim_func"
    return ScriptError(node, f"`{node.name}` is {kind}. {advice}")


class _Reader:
    def __init__(self, sizes: list[str]) -> None:
        self.context = Expressions()
        self.context.names.update({name: Var(name, "int64") for name in sizes})
        self.name: str | None = None
        self.functions: dict[str, Function] = {}
        self.attributes: dict[str, Attribute] = {}

    def file(self, tree: ast.Module) -> Module:
        for node in tree.body:
            match node:
                case ast.ClassDef():
                    self._module(node)
                case ast.FunctionDef() if self.name is None:
                    self._member(node)
                case _:
                    self.preamble(node)
        if not self.functions:
            raise ScriptError(tree, "the script has no @T.prim_func")
        return Module(tuple(self.functions.values()), self.name, self.attributes)

    def preamble(self, node: ast.stmt) -> None:
        match node:
            case ast.Import() | ast.ImportFrom():
                imported = [a for a in node.names if a.name.split(".")[-1] in ("tir", "tirx")]
                self.context.dialects.update(a.asname for a in imported if a.asname)
            case ast.Assign(targets, value):
                for target in targets:
                    self._constants(target, value)
            case ast.AnnAssign(target=ast.Name() as name, value=ast.expr() as value):
                self._constants(name, value)
            case _ if not is_inert(node):
                raise ScriptError(
                    node,
                    "a script holds imports, constants, and either functions or one module. "
                    "Nothing is executed, so remove this statement",
                )

    def _module(self, node: ast.ClassDef) -> None:
        if [dotted(d).split(".")[-1] for d in node.decorator_list] != ["ir_module"] or node.bases:
            raise ScriptError(node, f"`{node.name}` is not a plain @I.ir_module")
        if self.name is not None or self.functions:
            raise ScriptError(node, "a module needs a file of its own")
        self.name = node.name
        for member in node.body:
            self._member(member)

    def _member(self, node: ast.stmt) -> None:
        match node:
            case ast.FunctionDef(decorator_list=[d, *_]) if self.context.member(d) == "prim_func":
                if node.name in self.functions:
                    raise ScriptError(node, f"`{node.name}` is defined twice. Rename one")
                self.functions[node.name] = function(self.context, node)
            case ast.Expr(ast.Call() as call) if dotted(call).endswith(".module_attrs"):
                found = declarations.attributes(self.context, arguments(call, "attrs")["attrs"])
                self.attributes.update(found)
            case _ if not is_inert(node):
                raise _foreign(node)

    def _constants(self, target: ast.expr, value: ast.expr) -> None:
        values = [value] if isinstance(target, ast.Name) else elements(value)
        meanings = [self._constant(part) for part in values]
        self.context.names.update(zip(target_names(target, len(values)), meanings, strict=True))

    def _constant(self, node: ast.expr) -> Meaning:
        match node:
            case ast.Constant(value=str() as text):
                return text
            case ast.Tuple() | ast.List():
                return tuple(map(self._number, node.elts))
            case ast.Call() if dotted(node).split(".")[-1] == "TypeVar":
                return Var(self.context.text(arguments(node, "name")["name"]), "int64")
        return self._number(node)

    def _number(self, node: ast.expr) -> int | float | Const:
        if not isinstance(value := self.context.operand(node), int | float | Const):
            raise ScriptError(node, "expected a constant. Write the number itself")
        return value
