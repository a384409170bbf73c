"""A file of MLIR, parsed by torch-mlir, and printed again in the manner in which it came."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch_mlir import ir as mlir
from torch_mlir.dialects import torch
from torch_mlir.passmanager import PassManager

from foldry.formats.errors import UnreadableError, blaming
from foldry.formats.folder import open_file
from foldry.formats.plain import decoded

Op = Any
Value = Any
"""Torch-mlir's bindings declare their operations and values too loosely to check."""

_BYTECODE = b"ML\xefR"


def new_context() -> Any:
    context = mlir.Context()
    torch.register_dialect(context)
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


class Document:
    def __init__(self, path: Path) -> None:
        self.context = new_context()
        with blaming(repr(path.name)), open_file(path) as file:
            self._module, content = _parse(file.read(), self.context)
        self.root: Op = self._module.operation
        self._is_bytecode = content.startswith(_BYTECODE)
        self._is_generic = b'"func.func"' in content
        self._has_locations = b" loc(" in content

    def printed(self, root: Op) -> bytes:
        """The root, or an edited copy of it."""
        if self._is_bytecode:
            return bytecode(root)
        text: bytes = root.get_asm(
            binary=True,
            enable_debug_info=self._has_locations,
            print_generic_op_form=self._is_generic,
        )
        return text


def _parse(content: bytes, context: Any) -> tuple[Any, bytes]:
    """The module, and its bytecode or its text in UTF-8."""
    try:
        content = content if content.startswith(_BYTECODE) else decoded(content).encode()
        return mlir.Module.parse(content, context), content
    except UnicodeDecodeError:
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8.") from None
    except mlir.MLIRError as error:
        first = next(iter(error.error_diagnostics), None)
        place = first and re.search(r'"-":([1-9]\d*):(\d+)', str(first.location))
        where = f" in line {place[1]}, column {place[2]}" if place else ""
        said = first.message[:300] if first else "it cannot be parsed"
        raise UnreadableError(f"is not valid MLIR{where}: {said}. Correct it.") from None


def bytecode(root: Op) -> bytes:
    root.write_bytecode(buffer := io.BytesIO())
    return buffer.getvalue()


def blocks(op: Op) -> list[Any]:
    return [block for region in op.regions for block in region.blocks]


def children(op: Op) -> list[Op]:
    return [inner.operation for block in blocks(op) for inner in block.operations]


def descendants(op: Op) -> Iterator[Op]:
    pending = children(op)[::-1]
    while pending:
        yield (inner := pending.pop())
        pending += children(inner)[::-1]


def inline_calls(root: Op) -> str | None:
    """Why calls remain, if they do. MLIR's inliner crashes on a region of an unknown dialect."""
    inside = [*descendants(root)]
    for op in inside:
        if len(op.regions) and not root.context.is_registered_operation(op.name):
            has_calls = any(each.name == "func.call" for each in inside)
            return f"Calls cannot be inlined beside {op.name}." if has_calls else None
    PassManager.parse("builtin.module(inline{default-pipeline=})", root.context).run(root)
    return None


def functions(module: Op, prefix: str = "") -> dict[str, Op]:
    """Those of a nested module are called `module::function`."""
    found: dict[str, Op] = {}
    for number, op in enumerate(children(module)):
        symbol = op.attributes["sym_name"].value if "sym_name" in op.attributes else number
        if op.name == "builtin.module":
            found |= functions(op, f"{prefix}{symbol}::")
        elif op.name == "func.func" and blocks(op):
            found[f"{prefix}{symbol}"] = op
    return found


def maker(value: Value) -> Op | None:
    return None if isinstance(value.owner, mlir.Block) else value.owner.operation


def is_used(value: Value) -> bool:
    return next(iter(value.uses), None) is not None


def read_by(op: Op) -> list[Value]:
    """The operands, and the outer values that the operation's regions read."""
    inner = [*descendants(op)]
    own = {value for each in inner for value in each.results}
    own |= {value for each in (op, *inner) for block in blocks(each) for value in block.arguments}
    return [value for each in (op, *inner) for value in each.operands if value not in own]


def name_of(op: Op) -> str:
    """Such as `aten.add.Tensor`, whether or not torch-mlir has the operator built in."""
    name: str = op.attributes["name"].value if op.name == "torch.operator" else op.name
    return name.removeprefix("torch.")
