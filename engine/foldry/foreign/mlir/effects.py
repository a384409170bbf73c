"""Which operations do nothing but compute their results."""

import re

from foldry.foreign.mlir.document import Op, maker, name_of
from foldry.foreign.mlir.tensors import TORCH_CODES, tensor_of

SYMBOL, BINDING = "torch.symbolic_int", "torch.bind_symbolic_shape"
ASSERTION = re.compile(r"runtime\.assert|aten\.(_assert_|sym_constrain_range)")
DRAWS = re.compile(
    r"aten\.\w*(rand|dropout|bernoulli|normal\b|normal_functional|uniform|multinomial|poisson"
    r"|exponential|geometric|cauchy|rrelu|gamma_sample|standard_gamma|dirichlet|binomial)"
)
_ELEMENT_TYPE_ALONE = ["torch.constant.none", "torch.constant.none", "torch.constant.int"]
_PURE_FAMILIES = re.compile(
    r"(aten|prims|constant)\.|vtensor\.literal|tensor_static_info_cast|derefine"
    r"|prim\.((List|Tuple)(Construct|Unpack)|TupleIndex|NumToTensor|dtype|device)"
)
_MUTATES = re.compile(
    r"aten\.(\w*[a-z\d]_|__i(?!s)\w+__|append|insert|extend|pop|remove|clear|reverse|update"
    r"|setdefault|_set_item|Delete)(\.|$)"
)
_IMMUTABLE = re.compile(r"!torch\.(int|float|bool|none|str|number|Device|(list|tuple|optional)<.*)")


def is_pure(op: Op) -> bool:
    """Whether it may be moved, repeated or dropped. What is not known to be pure is not."""
    name = name_of(op)
    if not _PURE_FAMILIES.match(name) or _MUTATES.match(name) or DRAWS.match(name):
        return False
    if len(op.regions) or not len(op.results):
        return False
    others = [str(v.type) for v in (*op.operands, *op.results) if tensor_of(v) is None]
    return all(_IMMUTABLE.fullmatch(t) and not re.search(r"\btensor\b", t) for t in others)


def always_holds(op: Op) -> bool:
    """Whether it asserts no more than the element type that its operand is declared to have."""
    if name_of(op) != "aten._assert_tensor_metadata":
        return False
    tensor, (size, stride, code) = tensor_of(op.operands[0]), map(maker, list(op.operands)[1:4])
    kinds = [each and each.name for each in (size, stride, code)]
    if not (tensor and tensor.dtype and code) or kinds != _ELEMENT_TYPE_ALONE:
        return False
    return bool(TORCH_CODES.get(tensor.dtype) == code.attributes["value"].value)


def is_detail(op: Op) -> bool:
    """Whether it only prepares numbers or lists for others, and is read as a part of them."""
    if any(tensor_of(value) for value in op.results) or not is_pure(op):
        return False
    lists = [value for value in op.results if "list<" in str(value.type)]
    return all(_leaves_lists_alone(use.owner.operation) for value in lists for use in value.uses)


def _leaves_lists_alone(op: Op) -> bool:
    if not all(map(tensor_of, op.results)) and not name_of(op).startswith("aten."):
        return name_of(op) == "prim.ListUnpack"  # Others may hand the list on.
    return is_pure(op) or bool(ASSERTION.match(name_of(op)))
