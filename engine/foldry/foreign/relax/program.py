"""A file with Relax functions, for the graph passes."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import onnx_ir as ir

from foldry.algebra import Expr
from foldry.foreign.program import Program, UnwritableError
from foldry.foreign.relax import native
from foldry.foreign.relax.building import Building
from foldry.foreign.relax.flattening import flattened
from foldry.foreign.relax.lowering import lower
from foldry.foreign.relax.mode import switching
from foldry.foreign.relax.source import Source
from foldry.foreign.relax.splicing import spliced
from foldry.foreign.relax.splitting import Part, Splitter, enter
from foldry.foreign.relax.terms import Tensor, UnfollowedError, values_in
from foldry.formats.errors import blaming
from foldry.formats.plain import read_text
from foldry.formats.tvmscript.syntax import ScriptError, dotted
from foldry.sites import Site
from foldry.weights import Array
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options

_MOST_BYTES = 1 << 30
_NO_OPERATORS = {"const", "dataflow", "dtype", "func_attr", "output", "prim_value", "shape", "str"}


class RelaxProgram(Program):
    format = "tvmscript"

    def __init__(self, source: Source) -> None:
        self.source = source
        self.functions, self.notes, self.near_misses = {}, [], {}
        self.parts: dict[str, Part] = {}
        self.is_switched = False
        self.written = self
        """What `write` last wrote, read back with the same parts under the same names."""
        self._keys: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path, options: Options) -> Self:
        with blaming(repr(path.name)):
            text = read_text(path, _MOST_BYTES)
        try:
            source = Source(text)
            edits = switching(source, training=options.mode == "training") if options.mode else []
            program = cls(Source(source.edited(edits)) if edits else source)
            program.is_switched = bool(edits)
            if edits:
                program.notes.append(
                    f"batch_norm was switched to {options.mode} mode ({len(edits)})."
                )
            try:
                if options.to in GRAPH_FORMATS:
                    program._flatten()
                else:
                    program._split(None, decompose=options.decompose)
            except ScriptError as error:
                raise program.source.script.explain(error) from None
        except FoldryError as error:
            raise FoldryError(error.code, f"{path.name!r}: {error}") from None
        return program

    @cached_property
    def parameters(self) -> dict[str, list[ir.Value]]:
        """The tensors that each Relax function takes."""
        found = {}
        for name, (function, outer) in self.source.functions.items():
            types, t = enter(function, outer).names.maps[0].items(), Building()
            found[name] = [t.input(n, type) for n, type in types if isinstance(type, Tensor)]
        return found

    def _flatten(self) -> None:
        names = [*self.source.functions]
        public = [n for n in names if "private=True" not in self._decorator(n)]
        for name in ["main"] if "main" in names else public or names:
            self._add(name, flattened(self.source, name))

    def _decorator(self, name: str) -> str:
        return ast.unparse(self.source.functions[name][0].decorator_list[0])

    def _split(self, like: "RelaxProgram | None", decompose: bool = False) -> None:
        models = {key: like.parts[name] for key, name in like._keys.items()} if like else {}
        returns: dict[str, Any] = {}
        for name, (function, scope) in self.source.functions.items():
            returns[name] = _static(scope.inner().type_of(function.returns))
        kept: dict[str, list[int]] = {}
        for name, (function, scope) in self.source.functions.items():
            splitter = Splitter(function, scope, returns, models)
            returns[name] = returns[name] or _static(splitter.result)
            for key, part in splitter.parts.items():
                place = f":{part.stretch.statements[0].lineno}" * (len(splitter.parts) > 1)
                if like is None or key in models:
                    self._keys[key] = like._keys[key] if like else name + place
                    self._add(self._keys[key], part)
            for each in splitter.kept:
                operator = scope.member(each.node)
                if decompose and operator == "nn.batch_norm":
                    site = Site("decompose.batch-norm", f"{name}:{each.node.lineno}")
                    self.near_misses[site] = each.reason
                if operator and not operator.startswith(("call_", "match_cast")):
                    kept.setdefault(each.reason, []).append(each.node.lineno)
        for reason, lines in [*kept.items()][:10]:
            more = f" and {len(lines) - 1} more" * (len(lines) > 1)
            self.notes.append(f"Line {lines[0]}{more} stayed as written: {reason}.")

    def _add(self, name: str, part: Part) -> None:
        self.parts[name] = part
        self.functions[name] = part.stretch.model(name, [*values_in([*part.results.values()])])

    def objection(self, node: ir.Node) -> str | None:
        if node.op_type == "Shape":  # Relax spells sizes out, so nothing will read it.
            return None
        try:
            lower(node)
        except UnfollowedError as error:
            return str(error)
        return None

    def write(self, changed: Mapping[str, ir.Model]) -> bytes:
        try:
            pairs = [(self.parts[name], model) for name, model in changed.items()]
            text = spliced(self.source, pairs)
            self.written = type(self)(Source(text)) if changed else self
            if changed:
                self.written._split(self)
        except (UnfollowedError, FoldryError, ScriptError) as error:
            raise UnwritableError(str(error).rstrip(".")) from None
        if self.written.parts.keys() != self.parts.keys():
            raise UnwritableError("Foldry could not read it back")
        return text.encode()

    def operators(self, function: str | None = None) -> Counter[str]:
        if function is not None:
            return Counter(self._operators(self.parts[function].stretch.statements))
        bodies = (node.body for node, _ in self.source.functions.values())
        return Counter(self._operators([statement for body in bodies for statement in body]))

    def _operators(self, nodes: Sequence[ast.AST]) -> Iterator[str]:
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            match node:
                case ast.Call() if (name := self.source.scope.member(node))[:1].islower():
                    yield from {name} - _NO_OPERATORS
                case ast.Subscript(value) if not isinstance(value, ast.Subscript):
                    yield from ["tuple_item"] * (
                        dotted(value) not in (*self.source.metadata, "metadata")
                    )

    @property
    def weight_bytes(self) -> int:
        stored = (v for model in self.functions.values() for v in model.graph.initializers.values())
        return sum(value.const_value.nbytes for value in stored if value.const_value is not None)

    @property
    def runtime(self) -> str:
        return "TVM"

    def run(self, function: str, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return native.run(self.parts[function], samples)


def _static(type: Any) -> Any:
    """A function's result as its callers know it: its symbolic sizes are its own."""
    if isinstance(type, Tensor):
        return Tensor(type.dtype, tuple(None if isinstance(n, Expr) else n for n in type.dims))
    return tuple(map(_static, type)) if isinstance(type, tuple) else None
