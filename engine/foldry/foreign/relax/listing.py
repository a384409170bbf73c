"""From calls to lines of Relax."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry import algebra
from foldry.algebra import Expr
from foldry.foreign.relax import metadata
from foldry.foreign.relax.terms import Call, Shape, Tensor, dtype_name, need
from foldry.weights import Array

_MOST_INLINE = 256


class Constants:
    """Small ones are spelled out. TVM's parser is slow on long lists, so the rest are encoded."""

    def __init__(self, name: str, prefix: str = "R") -> None:
        self._name, self._prefix = name, prefix
        self._arrays: list[Array] = []
        self._texts: dict[int, tuple[ir.TensorProtocol, str]] = {}

    def refer(self, tensor: ir.TensorProtocol, text: str) -> str:
        """Use `text` for this very tensor."""
        self._texts[id(tensor)] = tensor, text
        return text

    def text(self, tensor: ir.TensorProtocol) -> str:
        if id(tensor) in self._texts:
            return self._texts[id(tensor)][1]
        array, dtype = tensor.numpy(), dtype_name(tensor.dtype)
        if 0 < array.size <= _MOST_INLINE:
            return f'{self._prefix}.const({_literal(_shortest(array).tolist())}, "{dtype}")'
        self._arrays.append(array)
        place = f"{self._name}[{len(self._arrays) - 1}]"
        return self.refer(tensor, f'{self._prefix}.const({place}, "{dtype}")')

    def definition(self) -> list[str]:
        """The line that must come before the module, if one is needed."""
        if not self._arrays:
            return []
        return [f'{self._name} = tvm.ir.load_json("""{metadata.dump(self._arrays)}""")']


class Listing:
    def __init__(
        self,
        constants: Constants,
        sizes: Mapping[str, str],
        fresh: Callable[[ir.Value | None], str],
        prefix: str = "R",
    ) -> None:
        """`sizes` has the spelling of each symbolic size; `fresh` names a value or a tuple."""
        self.lines: list[str] = []
        self.names: dict[ir.Value, str] = {}
        self._constants, self._sizes, self._fresh, self._prefix = constants, sizes, fresh, prefix

    def add(self, made: Call, type_of: Callable[[ir.Value], Tensor | None] | None = None) -> None:
        whole = None
        if isinstance(made.result, tuple):
            self.lines.append(f"{(whole := self._fresh(None))} = {self.text(made)}")
        for n, value in enumerate(made.result if whole else [made.result]):
            if value is not None:
                self.names[value] = name = self._fresh(value)
                type = type_of and type_of(value)
                note = f": {self.text(type)}" if type else ""
                self.lines.append(f"{name}{note} = {f'{whole}[{n}]' if whole else self.text(made)}")

    def text(self, term: Any) -> str:
        match term:
            case ir.Value() if term in self.names:
                return self.names[term]
            case ir.Value(const_value=tensor) if tensor is not None:
                return self._constants.text(tensor)
            case Call():
                named = (f"{key}={self.text(part)}" for key, part in term.keywords.items())
                given = ", ".join([*map(self.text, term.arguments), *named])
                return f"{self._prefix}.{term.operator}({given})"
            case Tensor(dtype, dims):
                shape = f"ndim={len(dims)}" if None in dims else self.text(dims)
                return f'{self._prefix}.Tensor({shape}, dtype="{dtype_name(dtype)}")'
            case Shape():
                return f"{self._prefix}.shape({self.text([*term])})"
            case tuple():
                return f"({', '.join(map(self.text, term))}{',' * (len(term) == 1)})"
            case list():
                return f"[{', '.join(map(self.text, term))}]"
            case Expr():
                return " + ".join(
                    " * ".join(
                        [*map(self._atom, atoms), *[str(factor)] * (factor != 1 or not atoms)]
                    )
                    for atoms, factor in sorted(term.terms.items(), reverse=True)
                )
        return _literal(term)

    def _atom(self, atom: Any) -> str:
        if not isinstance(atom, algebra.Call):
            need(atom.text in self._sizes, "it needs a size that has no name")
            return self._sizes[atom.text]
        left, right = self.text(atom.left), self.text(atom.right)
        if atom.function == "floordiv":
            return f"(({left}) // ({right}))"
        return f"T.{atom.function}({left}, {right})"


def _literal(term: object) -> str:
    if isinstance(term, list):
        return f"[{', '.join(map(_literal, term))}]"
    if isinstance(term, float) and not math.isfinite(term):
        return f'float("{term}")'
    need(isinstance(term, int | float | str | None), "it has an argument that is not a literal")
    return repr(term).replace("'", '"')


def _shortest(array: Array) -> Array:
    """Doubles with as few digits as still give back the same narrower floats."""
    if array.dtype.kind != "f":
        return array
    short = array.astype(str).astype(np.float64)
    return np.where(short.astype(array.dtype) == array, short, array.astype(np.float64))
