"""`--slice-output`: a part of an output, in the notation of NumPy's basic indexing."""

import re
from collections.abc import Sequence
from types import EllipsisType

import onnx_ir as ir

from foldry.graph.parameters import END, Cut
from foldry.preparing.endings import Ending
from foldry.preparing.inferring import output_shapes
from foldry.preparing.naming import named, quoted
from foldry_schemas.errors import FoldryError

_Entry = int | slice | None
"""What an index does with one axis. None adds an axis."""
_NUMBER = r"\s*([+-]?[0-9]{1,19})?\s*"
_SLICE = re.compile(f"{_NUMBER}(?:(:){_NUMBER}(?::{_NUMBER})?)?")
_WORDS = {"...": ..., "None": None}


class _Mistake(Exception):
    """What is wrong with a request."""


def slice_outputs(model: ir.Model, requests: Sequence[str]) -> list[str]:
    ending, shapes = Ending(model, "--slice-output"), output_shapes(model)
    notes = []
    for request in requests:
        try:
            name, index = _parse(request)
            outputs = model.graph.outputs
            mistake = f"--slice-output names {name!r}, but the outputs are {quoted(outputs)}."
            output = named(name, outputs, mistake)
            if output not in shapes:
                raise _Mistake("that output is sliced already. Give one index for all its axes")
            if (dims := shapes.pop(output)) is None:
                raise _Mistake("that output is no tensor of known rank. Declare its shape")
            entries = _by_axis(index, len(dims))
            sliced = _sliced_shape(dims, entries)
        except _Mistake as error:
            raise FoldryError("invalid-options", f"--slice-output {request!r}: {error}.") from None
        ending.replace(output, _take(ending, output, entries), sliced)
        notes.append(f"The output {name!r} is now {request.strip()}, of shape {sliced}.")
    return notes


def _parse(request: str) -> tuple[str, list[_Entry | EllipsisType]]:
    """The index holds no bracket, so the name may hold any."""
    name, _, index = request.rstrip().rpartition("[")
    if not name or not index.endswith("]"):
        raise _Mistake("write it as NAME[INDEX], as in logits[:, -1:]")
    entries = index[:-1].rstrip().removesuffix(",").split(",")
    return name, [_entry(text.strip()) for text in entries]


def _entry(text: str) -> _Entry | EllipsisType:
    if text in _WORDS:
        return _WORDS[text]
    if not text or (match := _SLICE.fullmatch(text)) is None:
        raise _Mistake(f"{text!r} is none of an integer, START:STOP:STEP, None and an ellipsis")
    start, stop, step = (
        None if digits is None else max(1 - END, min(int(digits), END - 1))
        for digits in match.group(1, 3, 4)
    )
    if step == 0:
        raise _Mistake("a step cannot be 0")
    return slice(start, stop, step) if match[2] else start


def _by_axis(index: list[_Entry | EllipsisType], dimensions: int) -> list[_Entry]:
    """The index with an entry for every axis."""
    given = [entry for entry in index if not isinstance(entry, EllipsisType)]
    if len(index) - len(given) > 1:
        raise _Mistake("an index can have only one ellipsis")
    if (spare := dimensions - sum(entry is not None for entry in given)) < 0:
        raise _Mistake(f"the index has too many entries for an output of rank {dimensions}")
    gap = index.index(...) if ... in index else len(index)
    return [*given[:gap], *[slice(None)] * spare, *given[gap:]]


def _sliced_shape(dims: ir.Shape, entries: list[_Entry]) -> ir.Shape:
    result: list[int | ir.SymbolicDim | None] = []
    extents = iter(dims)
    for entry in entries:
        extent = 1 if entry is None else next(extents)
        if isinstance(entry, int):
            if isinstance(extent, int) and not -extent <= entry < extent:
                raise _Mistake(f"{entry} is out of range for an axis of size {extent} in {dims}")
        elif entry is None or entry == slice(None):
            result.append(extent)
        else:
            result.append(len(range(extent)[entry]) if isinstance(extent, int) else None)
    return ir.Shape(result)


def _take(ending: Ending, value: ir.Value, entries: list[_Entry]) -> ir.Value:
    by_axis = dict(enumerate(entry for entry in entries if entry is not None))
    # Slice and NumPy clamp differently when they step backwards, so reverse first.
    backward = [a for a, e in by_axis.items() if isinstance(e, slice) and (e.step or 1) < 0]
    result = _slice(ending, value, dict.fromkeys(backward, Cut(-1, -END, -1)))
    result = _slice(ending, result, {axis: _forward(entry) for axis, entry in by_axis.items()})
    if gone := [axis for axis, entry in by_axis.items() if isinstance(entry, int)]:
        result = ending.op("Squeeze", result, axes=gone)
    remaining = [entry for entry in entries if not isinstance(entry, int)]
    if added := [axis for axis, entry in enumerate(remaining) if entry is None]:
        result = ending.op("Unsqueeze", result, axes=added)
    return ending.op("Identity", value) if result is value else result


def _forward(entry: int | slice) -> Cut:
    """The cut of an axis that has been reversed if the step is negative."""
    if isinstance(entry, int):
        return Cut(entry, entry + 1 or END, 1)
    step = entry.step or 1
    start, stop = (n if n is None or step > 0 else -1 - n for n in (entry.start, entry.stop))
    return Cut(start or 0, END if stop is None else stop, abs(step))


def _slice(ending: Ending, value: ir.Value, cuts: dict[int, Cut]) -> ir.Value:
    if not (cuts := {axis: cut for axis, cut in cuts.items() if cut != Cut(0, END, 1)}):
        return value
    starts, ends, steps = map(list, zip(*cuts.values(), strict=True))
    strides = {} if set(steps) == {1} else {"steps": steps}
    return ending.op("Slice", value, starts=starts, ends=ends, axes=list(cuts), **strides)
