"""A script's text, its members, and edits that leave every other byte as it is."""

import ast
import re
from bisect import bisect
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foldry.foreign.relax import metadata
from foldry.foreign.relax.scope import Scope, size_named
from foldry.foreign.relax.splitting import binding, meaning_of
from foldry.foreign.relax.terms import Stored
from foldry.foreign.translation import MISFITS
from foldry.formats.tvmscript.syntax import Script, ScriptError, dotted, names_bound
from foldry_schemas.errors import FoldryError

_MOST_CHARACTERS = 8_000_000
_METADATA = re.compile(r'load_json\(\s*"""(.*?)(?:"""|\Z)', re.DOTALL)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Source:
    def __init__(self, text: str) -> None:
        """Raises `FoldryError`."""
        encoded = sum(match.end() - match.start() for match in _METADATA.finditer(text))
        if len(text) - encoded > _MOST_CHARACTERS:
            message = f"The script has more than {_MOST_CHARACTERS:,} characters of code."
            raise FoldryError("limit-exceeded", f"{message} Pass its weights as parameters.")
        self.text, self.script = text, Script(text, len(text))
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
        self.scope = Scope(ChainMap({name: size_named(name) for name in self.script.sizes}), {"R"})
        self.prefix = "R"
        self.functions: dict[str, tuple[ast.FunctionDef, Scope]] = {}
        self.prim_funcs: dict[str, ast.FunctionDef] = {}
        self.metadata: dict[str, ast.stmt] = {}
        self.module: str | None = None
        try:
            for node in self.script.tree.body:
                self._statement(node)
        except ScriptError as error:
            raise self.script.explain(error) from None

    def _statement(self, node: ast.stmt) -> None:
        names = self.scope.names
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    if alias.name.rpartition(".")[2] == "relax" and "script" in ast.unparse(node):
                        self.prefix = alias.asname or alias.name
                        self.scope.dialects.add(self.prefix)
            case ast.ClassDef() if _decorator(node).endswith("ir_module"):
                if self.module is not None:
                    raise ScriptError(node, "a module needs a file of its own")
                self.module = node.name
                names[node.name] = None
                for member in node.body:
                    self._statement(member)
            case ast.FunctionDef() if node.name in self.functions or node.name in self.prim_funcs:
                raise ScriptError(node, f"`{node.name}` is defined twice. Rename one")
            case ast.FunctionDef() if _decorator(node).endswith(".prim_func"):
                self.prim_funcs[node.name] = node
            case ast.FunctionDef() if _decorator(node) == f"{self.prefix}.function":
                visible = ChainMap({"metadata": Stored("metadata", None), **names})
                self.functions[node.name] = node, Scope(visible, self.scope.dialects)
            case _ if bound := binding(node):
                name, value = bound
                names[name] = self._stored(name, node, value) or meaning_of(value, name, self.scope)
            case _:
                names.update(dict.fromkeys(names_bound(node)))

    def _stored(self, name: str, statement: ast.stmt, node: ast.expr) -> Stored | None:
        match node:
            case ast.Call(args=[ast.Constant(str() as text)]) if dotted(node).endswith("load_json"):
                self.metadata[name] = statement
                try:
                    return Stored(name, metadata.load(text))
                except (*MISFITS, RecursionError):
                    raise ScriptError(node, "the metadata is damaged. Print it again") from None
        return None

    def span(self, first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> Edit:
        """An edit that deletes from one node to another. A function starts at its decorator."""
        last = last or first
        decorators = getattr(first, "decorator_list", None)
        start = self._offset(first.lineno, first.col_offset)
        if decorators:
            start = self.text.rindex("@", 0, self.span(decorators[0]).start)
        return Edit(start, self._offset(last.end_lineno or 1, last.end_col_offset or 0), "")

    def replace(self, nodes: Sequence[ast.stmt], lines: Iterable[str]) -> Edit:
        start, end, _ = self.span(nodes[0], nodes[-1])
        before = self.text[self._starts[bisect(self._starts, start) - 1] : start]
        return Edit(start, end, ("; " if before.strip() else self.newline + before).join(lines))

    def before_module(self, lines: Sequence[str]) -> Edit:
        first = next(n for n in self.script.tree.body if getattr(n, "decorator_list", None))
        start, _, text = self.replace([first], [*lines, ""])
        return Edit(start, start, text)

    def edited(self, edits: Iterable[Edit]) -> str:
        pieces, position = [], 0
        for start, end, text in sorted(edits):
            pieces += [self.text[position:start], text]
            position = end
        return "".join([*pieces, self.text[position:]])

    def _offset(self, line: int, offset: int) -> int:
        return self._starts[line - 1] + self.script.column(line, offset)


def _decorator(node: ast.FunctionDef | ast.ClassDef) -> str:
    return dotted(node.decorator_list[0]) if node.decorator_list else ""
