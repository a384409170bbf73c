"""The default dialect, which is Python's. Its syntax tree is walked, never run."""

import ast
from collections.abc import Collection
from functools import reduce

from foldry.algebra.tree import Operator, Term, is_condition
from foldry.indices.building import Builder, ExpressionError, Parsed, too_deep

_OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "floormod",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_BITS: dict[type[ast.AST], str] = {
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}


def parse_default(text: str, names: Collection[str]) -> Parsed:
    source = text.lstrip()
    indent = len(text) - len(source)
    try:
        tree = ast.parse(source, mode="eval")
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise too_deep() from None
        at = error.offset - 1 if error.offset else len(source)
        raise ExpressionError(error.msg.rstrip(".?"), indent + at) from None
    except ValueError:
        raise ExpressionError("the text has characters that are not allowed") from None
    except MemoryError:  # How Python's parser says that its stack is full.
        raise too_deep() from None
    reader = _Reader(names)
    try:
        return reader.finish(reader.read(tree.body))
    except ExpressionError as error:
        error.at = indent + len(source.encode()[: error.at].decode())
        raise


class _Reader(Builder):
    def read(self, node: ast.expr, *, tested: bool = False) -> Term:
        """With `tested`, only the truth of the value matters."""
        self.at = node.col_offset
        match node:
            case ast.Constant(int() as value):
                return self.number(value)
            case ast.Name() | ast.Attribute():
                return self.variable(self._spelled(node))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self.apply("neg", self.read(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.inverted(self.read(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self.apply("not", self.read(operand, tested=True))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self.apply(_OPERATORS[type(operator)], self.read(left), self.read(right))
            case ast.BinOp(left, operator, right) if type(operator) in _BITS:
                return self.bits(_BITS[type(operator)], self.read(left), self.read(right))
            case ast.BoolOp(operator, values):
                terms = [self.read(value, tested=tested) for value in values]
                return reduce(lambda a, b: self._connect(operator, a, b, tested), terms)
            case ast.Compare(_, operators) if all(type(o) in _OPERATORS for o in operators):
                return self._chain(node)
            case ast.IfExp(test, then, otherwise):
                condition = self.read(test, tested=True)
                return self.apply("select", condition, self.read(then), self.read(otherwise))
        return self._call(node)

    def _spelled(self, node: ast.expr) -> str:
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, int):
                self.number(part.value)  # Python refuses to print a very long one.
        return ast.unparse(node)

    def _call(self, node: ast.expr) -> Term:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name) or node.keywords:
            raise self.error(
                f"{self._spelled(node)[:40]!r} is not integer arithmetic. "
                "Use + - * // %, comparisons, logic, min, max and select"
            )
        args = [self.read(arg) for arg in node.args]
        self.at = node.col_offset
        return self.call(node.func.id, args)

    def _connect(self, operator: ast.boolop, a: Term, b: Term, tested: bool) -> Term:
        both = isinstance(operator, ast.And)
        if tested or (is_condition(a) and is_condition(b)):
            return self.apply("and" if both else "or", a, b)
        # Between numbers, `and` and `or` yield one of them.
        return self.apply("select", a, b, 0) if both else self.apply("select", a, self.again(a), b)

    def _chain(self, node: ast.Compare) -> Term:
        terms = [self.read(each) for each in (node.left, *node.comparators)]
        links = [
            self.apply(_OPERATORS[type(o)], self.again(terms[n]) if n else terms[n], terms[n + 1])
            for n, o in enumerate(node.ops)
        ]
        return reduce(lambda a, b: self.apply("and", a, b), links)
