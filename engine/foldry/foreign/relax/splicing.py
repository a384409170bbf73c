"""A script with some stretches replaced, and the constants that those need."""

import ast
from collections.abc import Sequence
from itertools import count

import onnx_ir as ir

from foldry.foreign.relax.listing import Constants
from foldry.foreign.relax.source import Source
from foldry.foreign.relax.splitting import Part
from foldry.foreign.relax.writing import statements


def spliced(source: Source, changed: Sequence[tuple[Part, ir.Model]]) -> str:
    """Raises `UnfollowedError` for what Relax cannot spell."""
    nodes = [*ast.walk(source.script.tree)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    taken = {n.id for n in names} | {n.arg for n in nodes if isinstance(n, ast.arg)}
    store = next(name for n in count() if (name := f"constants{n or ''}") not in taken)
    constants = Constants(store, source.prefix)

    # Metadata that only these parts read goes. They take along what they still need of it.
    inside = {n for part, _ in changed for s in part.stretch.statements for n in ast.walk(s)}
    read = [n for n in names if isinstance(n.ctx, ast.Load) and n.id in source.metadata]
    spent = {n.id for n in read} - {n.id for n in read if n not in inside}
    edits = [source.span(source.metadata[name]) for name in spent]
    for part, model in changed:
        for text, value in part.stretch.stored.items():
            holder = text.rpartition("(")[2].partition("[")[0]
            if value.const_value is not None and holder not in spent:
                constants.refer(value.const_value, text)
        lines = statements(part, model, constants, taken, source.prefix)
        edits.append(source.replace(part.stretch.statements, lines))
    if definition := constants.definition():
        imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)
        edits.append(source.before_module(["import tvm"] * imports + definition))
    return source.edited(edits)
