"""A function without any text of its author's, which is all that TVM is ever given.

TVM's parser runs Python, and its attributes can name code to compile in or to call.
"""

import dataclasses
from typing import Any

from foldry.loops.ir import Block, Buffer, For, Function, Var

NAME = "main"
_NO_ALIAS = "tirx.noalias"


def harmless(function: Function) -> Function:
    """With made-up names, no attributes but `noalias`, and threads as plain loops."""
    twins: dict[Var | Buffer, Any] = {}

    def scrub(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(scrub, part))
        if not dataclasses.is_dataclass(part) or isinstance(part, type):
            return part
        if isinstance(part, Var | Buffer) and part in twins:
            return twins[part]
        fields = {f.name: scrub(getattr(part, f.name)) for f in dataclasses.fields(part) if f.init}
        twin = dataclasses.replace(part, **fields | _without_text(part, len(twins)))
        if isinstance(part, Var | Buffer):
            twins[part] = twin
        return twin

    result: Function = scrub(function)
    return result


def _without_text(part: object, number: int) -> dict[str, Any]:
    match part:
        case Var():
            return {"name": f"v{number}"}
        case Buffer():
            scope = "local" if part.scope == "local" else "global"
            return {"name": f"b{number}", "scope": scope, "alignment": {}}
        case For():
            kind = "serial" if part.kind == "thread_binding" else part.kind
            return {"kind": kind, "thread": None, "annotations": {}}
        case Block():
            return {"name": f"block{number}", "attributes": {}}
        case Function():
            attributes = {_NO_ALIAS: True} if part.attributes.get(_NO_ALIAS) else {}
            return {"name": NAME, "attributes": attributes, "root_attributes": {}, "private": False}
    return {}
