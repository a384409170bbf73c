"""`--mode`: sets the `training` flag of every `batch_norm`, in the text itself."""

import ast

from foldry.foreign.relax.source import Edit, Source

_POSITION = 10


def switching(source: Source, *, training: bool) -> list[Edit]:
    """An edit for each flag that says otherwise."""
    edits = []
    for function, scope in source.functions.values():
        for node in ast.walk(function):
            if not isinstance(node, ast.Call) or scope.member(node) != "nn.batch_norm":
                continue
            named = [keyword.value for keyword in node.keywords if keyword.arg == "training"]
            flag = next(iter([*named, *node.args[_POSITION:]]), None)
            if flag is not None:
                if not isinstance(flag, ast.Constant) or bool(flag.value) != training:
                    edits.append(source.span(flag)._replace(text=str(training)))
            elif not training:  # Relax trains by default.
                end = source.span(node).end - 1
                comma = "" if _ends_in_comma(source, node) else ", "
                edits.append(Edit(end, end, f"{comma}training=False"))
    return edits


def _ends_in_comma(source: Source, node: ast.Call) -> bool:
    ends = [source.span(part).end for part in (*node.args, *(k.value for k in node.keywords))]
    rest = source.text[max(ends, default=source.span(node).end) : source.span(node).end]
    return any("," in line.partition("#")[0] for line in rest.splitlines())
