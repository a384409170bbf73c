"""Short ways to write TVMScript, and to compare a function with its fused form."""

import re
from textwrap import indent

import numpy as np
import tvm

from foldry.formats.tvmscript import parse, write
from foldry.loops.evaluation import sizes_at
from foldry.loops.ir import Module
from foldry.loops.rules import apply_rules
from foldry.loops.traversal import allocated, sizes

SIZE = 9
"""What every symbolic size is in a test."""


def nest(loops, store, init=None):
    """`nest("i=4 k=8", "t[i] = t[i] + A[i, k]", init=0)`: loops missing on the left reduce."""
    names, extents = zip(*(loop.split("=") for loop in loops.split()), strict=True)
    target = store.partition(" = ")[0]
    spatial = set(re.findall(r"\w+", target))
    kinds = "".join("S" if name in spatial or init is None else "R" for name in names)
    outer = ", ".join(f"{name}_" for name in names)
    header = f"T.grid({', '.join(extents)})" if len(names) > 1 else f"range({extents[0]})"
    start = "" if init is None else f"        with T.init():\n            {target} = {init}\n"
    return (
        f"for {outer} in {header}:\n"
        f'    with T.sblock("{target.partition("[")[0]}"):\n'
        f'        {", ".join(names)} = T.axis.remap("{kinds}", [{outer}])\n'
        f"{start}        {store}\n"
    )


def script(parameters, temporaries, *statements):
    """Buffers are written as `A[4,8]` or `A[4,8]int8`. A size may be `n` or `m`."""

    def declared(buffers):
        for name, shape, dtype in re.findall(r"(\w+)\[(.*?)\](\w*)", buffers):
            yield name, f'({shape}{"," * bool(shape)}), "{dtype or "float32"}"'

    symbols = sorted(set(re.findall(r"(?<=[\[,])[nm](?=[,\]])", parameters)))
    lines = [
        'T.func_attr({"tirx.noalias": True})\n',
        *(f"{symbol} = T.int32()\n" for symbol in symbols),
        *(f"{name} = T.match_buffer({name}_, {kind})\n" for name, kind in declared(parameters)),
        *(f"{name} = T.sblock_alloc_buffer({kind})\n" for name, kind in declared(temporaries)),
        *statements,
    ]
    handles = ", ".join(f"{name}_: T.handle" for name, _ in declared(parameters))
    return f"@T.prim_func(s_tir=True)\ndef main({handles}):\n{indent(''.join(lines), '    ')}"


def arguments(function, seed=0):
    random = np.random.default_rng(seed)
    shapes = [sizes_at(p.shape, dict.fromkeys(sizes(function), SIZE)) for p in function.parameters]
    return [
        (random.normal(size=shape) * (2 if "float" in p.dtype else 40)).astype(p.dtype)
        for p, shape in zip(function.parameters, shapes, strict=True)
    ]


def temporaries(function):
    """The number of elements in each temporary."""
    values = dict.fromkeys(sizes(function), SIZE)
    return {b.name: int(np.prod(sizes_at(b.shape, values))) for b in allocated(function)}


def assert_same(expected, actual):
    for before, after in zip(expected, actual, strict=True):
        assert before.tobytes() == after.tobytes()


def fused(text, rule="fuse.epilogue"):
    return apply_rules(parsed(text), [rule])


def parsed(text):
    [function] = parse(text).functions
    return function


def written(function):
    return write(Module((function,)))


def run_in_tvm(text, inputs):
    tensors = [tvm.runtime.tensor(array) for array in inputs]
    tvm.compile(tvm.script.from_source(text), target="llvm")(*tensors)
    return [tensor.numpy() for tensor in tensors]
