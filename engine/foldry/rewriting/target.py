"""Which operators a result may contain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import onnx_ir as ir

from foldry.graph.operators import signature
from foldry_schemas.options import Options

Objection = Callable[[ir.Node], str | None]
"""Says why the result's format cannot hold a node, if it cannot."""

RUNTIME_DOMAIN = "com.microsoft"
_NEWEST = 1000
# The runtime computes float16 in float32 where it has no kernel of its own.
_ALWAYS_IMPLEMENTED = (None, ir.DataType.FLOAT, ir.DataType.FLOAT16)
_FOR_ANY_TYPE = frozenset(
    {"Cast", "Concat", "Gather", "Identity", "Reshape", "Shape", "Slice", "Squeeze", "Transpose",
     "Unsqueeze"}
)  # fmt: skip
_INDEX_ARITHMETIC = frozenset({"Add", "ConstantOfShape", "Div", "Expand", "Mul", "Sub"})


@dataclass(frozen=True)
class Target:
    opset: int
    options: Options

    def objection(self, domain: str, op_type: str, dtype: ir.DataType | None) -> str | None:
        """Why the operator cannot be written for operands of this type, if it cannot."""
        if domain and self.options.target != "onnxruntime":
            return f"{op_type} is ONNX Runtime's own operator; use --target onnxruntime"
        if not domain and signature(op_type, self.opset) is None:
            if (later := signature(op_type, _NEWEST)) is None:
                return f"{op_type} is not a standard operator"
            first = next(
                n for n in range(1, later.schema.since_version + 1) if signature(op_type, n)
            )
            return f"{op_type} needs opset {first}, and the model has {self.opset}; use --opset"
        if dtype is not None and not _is_implemented(domain, op_type, self.opset, dtype):
            return f"ONNX Runtime has no {op_type} for {dtype.name.lower()} at opset {self.opset}"
        return None

    def allows(self, name: str) -> bool:
        """Whether the user's list of operators, if there is one, has this one."""
        return self.options.allow_ops is None or name in self.options.allow_ops


@cache
def _is_implemented(domain: str, op_type: str, opset: int, dtype: ir.DataType) -> bool:
    common = dtype == ir.DataType.STRING or dtype.numpy().type.__module__ == "numpy"
    if dtype in _ALWAYS_IMPLEMENTED or (op_type in _FOR_ANY_TYPE and common):
        return True
    if dtype == ir.DataType.INT64 and op_type in _INDEX_ARITHMETIC:
        return True
    known = None if domain else signature(op_type, opset)
    version = known.schema.since_version if known else 1
    name = f"tensor({dtype.name.lower()})"
    return any(
        first <= version <= last and name in types
        for first, last, types in _kernels().get((domain, op_type), ())
    )


@cache
def _kernels() -> dict[tuple[str, str], list[tuple[int, int, set[str]]]]:
    from foldry.runtime import ort

    found: dict[tuple[str, str], list[tuple[int, int, set[str]]]] = {}
    for kernel in ort.capi.onnxruntime_pybind11_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            constraints = kernel.type_constraints
            types = constraints.get("T") or [t for own in constraints.values() for t in own]
            first, last = kernel.version_range
            entry = first, last, set(types)
            found.setdefault((kernel.domain, kernel.op_name), []).append(entry)
    return found
