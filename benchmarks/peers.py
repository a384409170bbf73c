"""`python -m benchmarks.peers PEER IN OUT` runs one peer with its default settings.

Each peer imports its own libraries, so that none is charged for loading another's.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple


def _simplify(model: str, result: str) -> None:
    from onnx import save_model
    from onnxsim import simplify

    simplified, _ = simplify(model)
    save_model(simplified, result)


def _slim(model: str, result: str) -> None:
    from onnxslim import slim

    slim(model, result)


def _fuse_for_runtime(model: str, result: str) -> None:
    from onnx_ir import load, save
    from onnxscript.rewriter import ort_fusions

    fused, _ = ort_fusions.optimize_for_ort(load(model))
    save(fused, result)


def _fuse_transformer(model: str, result: str) -> None:
    from onnxruntime.transformers import optimizer

    # Higher levels write a graph that is tied to this machine's processor.
    fused = optimizer.optimize_model(model, opt_level=1)
    fused.save_model_to_file(result)


class Peer(NamedTuple):
    distribution: str
    optimize: Callable[[str, str], None]
    needs_torch: bool = False


PEERS = {
    "onnxsim": Peer("onnxsim", _simplify),
    "onnxslim": Peer("onnxslim", _slim),
    "onnxscript": Peer("onnxscript", _fuse_for_runtime),
    "ort-transformers": Peer("onnxruntime", _fuse_transformer, needs_torch=True),
}

if __name__ == "__main__":
    name, *paths = sys.argv[1:]
    if not PEERS[name].needs_torch:
        # onnxsim loads PyTorch if it finds it, which would more than double its cost.
        sys.modules["torch"] = None  # type: ignore[assignment]
    PEERS[name].optimize(*paths)
