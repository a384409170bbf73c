"""From text to Python's syntax tree, within limits, and from a node of it to a complaint."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

from foldry_schemas.errors import ErrorCode, FoldryError

MAX_CHARACTERS = 2_000_000
MAX_NODES = 1_000_000
MAX_NESTING = 64
MAX_EXPRESSION_DEPTH = 120

# Python 3.12's `def main[n](...)`, which TVM prints there and Python 3.11 cannot parse.
_TYPE_PARAMETERS = re.compile(r"^([ \t]*def \w+)(\[[\w ,:]+\])(?=\()", re.MULTILINE)


class ScriptError(Exception):
    """What is wrong at a node."""

    def __init__(self, node: ast.AST, complaint: str, code: ErrorCode = "invalid-model") -> None:
        super().__init__(complaint)
        self.line: int = getattr(node, "lineno", 1)
        self.offset: int = getattr(node, "col_offset", 0)
        self.code: ErrorCode = code


def unsupported(node: ast.AST, what: str) -> ScriptError:
    return ScriptError(node, f"{what} is not supported. Write the function without it")


def too_deep(node: ast.AST, what: str, limit: int) -> ScriptError:
    complaint = f"{what} nested more than {limit} deep. Split them up"
    return ScriptError(node, complaint, "limit-exceeded")


class Script:
    """A file's syntax tree. `sizes` are the type parameters of its functions."""

    def __init__(self, text: str, most_characters: int = MAX_CHARACTERS) -> None:
        if len(text) > most_characters:
            message = f"The script has more than {most_characters:,} characters. Split it up."
            raise FoldryError("limit-exceeded", message)
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        found = (name for _, names in _TYPE_PARAMETERS.findall(text) for name in names.split(","))
        self.sizes = [name.partition(":")[0].strip("[] ") for name in found]
        plain = _TYPE_PARAMETERS.sub(lambda match: match[1] + " " * len(match[2]), text)
        plain = textwrap.dedent(plain)
        self._lines = list(zip(text.split("\n"), plain.split("\n"), strict=True))
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(plain)
        except SyntaxError as error:
            line = error.lineno or 1
            place = f"Line {line}, column {self._margin(line) + (error.offset or 1)}"
            message = f"{place}: this is not valid Python ({error.msg})."
            raise FoldryError("invalid-model", message) from None
        except ValueError:
            raise FoldryError(
                "invalid-model", "The script is not text. Save it as UTF-8."
            ) from None
        except (RecursionError, MemoryError):
            message = "The script is nested too deeply for Python. Split its expressions up."
            raise FoldryError("limit-exceeded", message) from None

    def explain(self, error: ScriptError) -> FoldryError:
        column = self.column(error.line, error.offset)
        return FoldryError(error.code, f"Line {error.line}, column {column + 1}: {error}.")

    def column(self, line: int, offset: int) -> int:
        """How many characters the file has before a node, whose offset Python counts in bytes."""
        before = self._lines[line - 1][1].encode()[:offset].decode(errors="ignore")
        return self._margin(line) + len(before)

    def _margin(self, line: int) -> int:
        written, dedented = self._lines[min(line, len(self._lines)) - 1]
        return len(written) - len(dedented)


def dotted(node: ast.expr) -> str:
    """A name such as `T.axis.remap`, or that which is called; empty for anything else."""
    node = node.func if isinstance(node, ast.Call) else node
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def arguments(
    call: ast.Call, *required: str, optional: tuple[str, ...] = ()
) -> dict[str, ast.expr]:
    """The call's arguments by their names. Those given as None are left out."""
    names = (*required, *optional)
    if len(call.args) > len(names):
        raise ScriptError(call.args[len(names)], f"{dotted(call)} has too many arguments")
    given = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in names or keyword.arg in given:
            raise unsupported(keyword, f"the argument `{keyword.arg or '**'}` of {dotted(call)}")
        given[keyword.arg] = keyword.value
    given = {
        k: v for k, v in given.items() if not (isinstance(v, ast.Constant) and v.value is None)
    }
    for name in required:
        if name not in given:
            raise ScriptError(call, f"{dotted(call)} needs the argument `{name}`")
    return given


def elements(node: ast.expr) -> list[ast.expr]:
    """The items of a tuple or list; anything else is a single item."""
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def target_names(target: ast.expr, count: int) -> list[str]:
    items = elements(target)
    if len(items) != count or not all(isinstance(item, ast.Name) for item in items):
        raise ScriptError(target, f"expected {count} plain name{'s' * (count != 1)} here")
    return [dotted(item) for item in items]


def names_bound(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name


def is_inert(statement: ast.stmt) -> bool:
    """Whether it is `pass`, `...` or a docstring."""
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )
