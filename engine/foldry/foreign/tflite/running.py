"""Runs a file in LiteRT. Call it through `isolated`, whose process then imports little else."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Ends = tuple[str, list[str], list[str]]
"""A signature's key, with its names for the subgraph's inputs and outputs in their order."""


def interpret(
    content: bytes, signature: Ends | None, samples: Sequence[Sequence[Array]]
) -> list[list[Array]]:
    """Without a signature, the first subgraph runs."""
    from ai_edge_litert.interpreter import Interpreter

    results = []
    for sample in samples:
        # Each sample starts from the variables' initial values.
        interpreter: Any = Interpreter(model_content=content)  # type: ignore[no-untyped-call]
        arrays = [np.array(array, order="C") for array in sample]
        if signature is not None:
            key, inputs, outputs = signature
            named = interpreter.get_signature_runner(key)(**dict(zip(inputs, arrays, strict=True)))
            results.append([named[name] for name in outputs])
            continue
        given = list(zip(interpreter.get_input_details(), arrays, strict=True))
        for details, array in given:
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
        for details, array in given:
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
        )
    return results
