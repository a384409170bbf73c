"""The loop IR. Everything is immutable.

Variables and buffers are compared by identity, so their names are only hints and need not be
unique. Everything else is compared by structure. Types are spelled as in NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, eq=False)
class Var:
    name: str
    dtype: str = "int32"


@dataclass(frozen=True)
class Const:
    value: int | float = field(compare=False)
    dtype: str = "int32"
    # Compared in the value's place: it tells 0.0 from -0.0, and NaN equals itself.
    spelling: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        value = float(self.value) if "float" in self.dtype else int(self.value)
        object.__setattr__(self, "value", value)
        object.__setattr__(self, "spelling", repr(value))


@dataclass(frozen=True)
class Load:
    buffer: Buffer
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> str:
        return self.buffer.dtype


@dataclass(frozen=True)
class Op:
    """An operator of `operators.OPERATORS`, or "cast". `operators.apply` works out the type."""

    op: str
    args: tuple[Expr, ...]
    dtype: str


@dataclass(frozen=True)
class Target:
    """The machine that a function is meant for: a name, or a dictionary of settings."""

    settings: Attribute


Expr = Var | Const | Load | Op
Attribute = bool | int | float | str | Const | Target | list["Attribute"] | dict[str, "Attribute"]
Attributes = Mapping[str, Attribute]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A dense array. A variable in a parameter's shape takes its value from the argument."""

    name: str
    shape: tuple[Expr, ...]
    dtype: str = "float32"
    scope: str = "global"
    # What the declaration promises about addresses: `align` and `offset_factor`.
    alignment: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True)
class Let:
    """Binds `var` for the statements that follow it in its body."""

    var: Var
    value: Expr


@dataclass(frozen=True)
class Allocate:
    """An uninitialized buffer for the statements that follow it in its body.

    Inside blocks, and in functions that have blocks, prefer their `allocations`: TVM places and
    shrinks those itself.
    """

    buffer: Buffer


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Body
    otherwise: Body = ()


LoopKind = Literal["serial", "parallel", "vectorized", "unroll", "thread_binding"]


@dataclass(frozen=True)
class For:
    """Runs `body` with `var` from `start` to `start + extent - 1`."""

    var: Var
    extent: Expr
    body: Body
    kind: LoopKind = "serial"
    start: Expr = Const(0)
    thread: str | None = None
    annotations: Attributes = field(default_factory=dict)


AxisKind = Literal["spatial", "reduce", "scan", "opaque"]


@dataclass(frozen=True)
class Axis:
    """A block's variable. `value` binds it to the loops around, within `extent` from `start`."""

    var: Var
    kind: AxisKind
    extent: Expr
    value: Expr
    start: Expr = Const(0)


@dataclass(frozen=True)
class Block:
    """Runs where `predicate` holds: `init` first, if every reduce axis is at its start.

    The regions that it reads and writes are left for TVM to infer.
    """

    name: str
    axes: tuple[Axis, ...]
    body: Body
    init: Body = ()
    predicate: Expr | None = None
    allocations: tuple[Buffer, ...] = ()
    attributes: Attributes = field(default_factory=dict)


Statement = Store | Let | Allocate | If | For | Block
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Function:
    """A `prim_func`. `allocations` and `root_attributes` are those of its root block."""

    name: str
    parameters: tuple[Buffer | Var, ...]
    body: Body
    allocations: tuple[Buffer, ...] = ()
    attributes: Attributes = field(default_factory=dict)
    root_attributes: Attributes = field(default_factory=dict)
    private: bool = False


@dataclass(frozen=True)
class Module:
    """`name` is that of the class, or None where the functions stand alone."""

    functions: tuple[Function, ...]
    name: str | None = None
    attributes: Attributes = field(default_factory=dict)


Node = Expr | Axis | Statement | Function
