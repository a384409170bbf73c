"""Sample inputs, checked against what the model expects."""

import os
import tokenize
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx_ir as ir

from foldry.formats.archive import open_zip
from foldry.formats.errors import UnreadableError, blaming
from foldry.formats.folder import open_file
from foldry.formats.recognize import LFS_POINTER, LFS_SIGNATURE
from foldry.weights import Array

Sample = str | os.PathLike[str] | Mapping[str, Any]

ALIAS = "foldry.alias"
"""In an input's `meta`, the name that callers use for it, or None if they use none.

Readers set it where a tool has made up the input's own name.
"""
_UNNAMED = "arr_{}"
"""What `numpy.savez` calls the arrays that were given no names."""


def read_samples(inputs: Sample | Sequence[Sample], model: ir.Model) -> list[dict[str, Array]]:
    """One feed for each `.npz` file or mapping of arrays, ready for ONNX Runtime."""
    return samples_by_function(inputs, [(model.graph.inputs, model.graph.initializers)])[0]


def samples_by_function(
    inputs: Sample | Sequence[Sample],
    signatures: Sequence[tuple[Sequence[ir.Value], Container[str]]],
) -> list[list[dict[str, Array]]]:
    """The samples that fit each function's inputs, given with the names of the optional ones.

    A sample must fit at least one function.
    """
    several = isinstance(inputs, Sequence) and not isinstance(inputs, str | bytes)
    given: list[object] = list(inputs) if isinstance(inputs, Sequence) and several else [inputs]
    found: list[list[dict[str, Array]]] = [[] for _ in signatures]
    for number, sample in enumerate(given, 1):
        path = Path(sample) if isinstance(sample, str | os.PathLike) else None
        with blaming(repr(path.name) if path else f"Sample {number}", "invalid-inputs"):
            arrays, misfits = _load(path) if path else _as_arrays(sample), []
            for (expected, optional), feeds in zip(signatures, found, strict=True):
                try:
                    feeds.append(_fit(arrays, expected, optional))
                except UnreadableError as misfit:
                    misfits.append(misfit)
            if misfits and len(misfits) == len(signatures):
                raise misfits[0]
    return found


def _as_arrays(sample: object) -> dict[str, Any]:
    if not isinstance(sample, Mapping):
        raise UnreadableError(
            f"is of type {type(sample).__name__}. Give an .npz file, or arrays by input name."
        )
    return dict(sample)


def _load(path: Path) -> dict[str, Array]:
    with open_file(path) as file:
        head = file.read(len(LFS_SIGNATURE))
        file.seek(0)
        if head == LFS_SIGNATURE:
            raise UnreadableError(LFS_POINTER)
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            return {_UNNAMED.format(0): _read_array(file)}
        if not head.startswith(b"PK"):
            raise UnreadableError("is not an .npz file. Save the inputs with numpy.savez.")
        arrays = {}
        with open_zip(file) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _read_array(member)
        return arrays


def _read_array(file: IO[bytes]) -> Array:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except (
        ValueError,
        TypeError,
        SyntaxError,
        OverflowError,
        MemoryError,
        tokenize.TokenError,
    ) as error:
        if "allow_pickle" in str(error):
            raise UnreadableError(
                "holds Python objects, which Foldry never unpickles. "
                "Save plain arrays, and text with dtype=str."
            ) from None
        raise UnreadableError(
            "is damaged, or holds something other than arrays. Save the inputs with numpy.savez."
        ) from None


def _fit(
    arrays: dict[str, Any], values: Sequence[ir.Value], optional: Container[str]
) -> dict[str, Array]:
    inputs = {value.name or "": value for value in values}
    required = [name for name in inputs if name not in optional]
    if not arrays.keys() <= inputs.keys():
        arrays = _renamed(arrays, {name: inputs[name] for name in required})
    faults = []
    if missing := [name for name in required if name not in arrays]:
        faults.append(f"lacks {_listed(missing)}")
    if unknown := [name for name in arrays if name not in inputs]:
        faults.append(f"has {_listed(unknown)}, which the model does not take")
    if faults:
        expected = ", ".join(f"{name!r} ({_expected(inputs[name])})" for name in required)
        raise UnreadableError(
            f"{' and '.join(faults)}. The model expects {expected or 'no inputs'}. "
            "Name each array after its input, as in numpy.savez(file, name=array), "
            "or save them in that order without names."
        )
    return {name: _fit_array(arrays[name], inputs[name]) for name in inputs if name in arrays}


def _renamed(arrays: dict[str, Any], inputs: Mapping[str, ir.Value]) -> dict[str, Any]:
    """The arrays under their inputs' own names, as far as it is clear which is which."""
    names = {_UNNAMED.format(number): name for number, name in enumerate(inputs)}
    if arrays.keys() != names.keys():
        names = {v.meta[ALIAS]: name for name, v in inputs.items() if ALIAS in v.meta}
        if len(arrays) == len(inputs) == len(names) == 1:
            names = dict(zip(arrays, inputs, strict=True))
    renamed = {names.get(name, name): array for name, array in arrays.items()}
    return renamed if len(renamed) == len(arrays) else arrays


def _fit_array(given: Any, value: ir.Value) -> Array:
    type = value.type.elem_type if isinstance(value.type, ir.OptionalType) else value.type
    if not isinstance(type, ir.TensorType):
        raise UnreadableError(
            f"gives an array for {value.name!r}, which is not a tensor. Leave out the samples."
        )
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError):
        raise UnreadableError(f"has no array for {value.name!r}. Give a NumPy array.") from None
    fitted = _with_type(array, type.dtype)
    if fitted is not None and _has_shape(array, value.shape):
        return fitted
    advice = "Convert it with astype" if fitted is None else "Give an array of that shape"
    raise UnreadableError(
        f"has {value.name!r} as {array.dtype.name}{list(array.shape)}, "
        f"but the model expects {_expected(value)}. {advice}."
    )


def _with_type(array: Array, dtype: ir.DataType) -> Array | None:
    """The same values in the layout that a runtime takes, if they are of this type."""
    if dtype == ir.DataType.STRING:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            return None
        try:
            texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        except UnicodeDecodeError:
            return None
        return np.array(texts, object).reshape(array.shape)
    if dtype == ir.DataType.UNDEFINED:
        return None
    wanted = dtype.numpy()
    if array.dtype == np.dtype(f"V{wanted.itemsize}") and wanted.isbuiltin != 1:
        array = array.view(wanted)  # NumPy saves bfloat16 and its like as plain bytes.
    if array.dtype.newbyteorder("=") != wanted:
        return None
    return np.asarray(array, wanted, order="C")


def _has_shape(array: Array, shape: ir.Shape | None) -> bool:
    if shape is None:
        return True
    # Some exporters write -1 for a dynamic dimension.
    return array.ndim == len(shape) and all(
        not isinstance(dim, int) or dim < 0 or dim == size
        for dim, size in zip(shape, array.shape, strict=True)
    )


def _expected(value: ir.Value) -> str:
    if not isinstance(value.type, ir.TensorType) or value.type.dtype == ir.DataType.UNDEFINED:
        return str(value.type)
    name = "str" if value.type.dtype == ir.DataType.STRING else value.type.dtype.numpy().name
    if value.shape is None:
        return name
    dims = (str(dim) if isinstance(dim, int) else str(dim.value or "?") for dim in value.shape)
    return f"{name}[{', '.join(dims)}]"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (" and more" if len(names) > 20 else "")
