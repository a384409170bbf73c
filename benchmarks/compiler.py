"""What epilogue fusion gains in TVM, and how fast index expressions are simplified."""

import json
import math
from pathlib import Path
from random import Random

import foldry
from benchmarks.corpus import Corpus
from benchmarks.markdown import print_table, times
from foldry_schemas.report import Report

_SIZE = 512
_LAYOUTS = 1000
_PRODUCT = """\
@T.prim_func(s_tir=True)
def main(A: T.Buffer({shape}, "{narrow}"), B: T.Buffer({shape}, "{narrow}"),
         bias: T.Buffer(({n},), "{wide}"), out: T.Buffer({shape}, "{wide}")):
    T.func_attr({{"tirx.noalias": True}})
    product = T.sblock_alloc_buffer({shape}, "{wide}")
    for a, b, c in T.grid({n}, {n}, {n}):
        with T.sblock("product"):
            i, j, k = T.axis.remap("SSR", [a, b, c])
            with T.init():
                product[i, j] = T.{wide}(0)
            product[i, j] += T.Cast("{wide}", A[i, k]) * T.Cast("{wide}", B[{at}])
    for a, b in T.grid({n}, {n}):
        with T.sblock("out"):
            i, j = T.axis.remap("SS", [a, b])
            out[i, j] = T.max(product[i, j] + bias[j], T.{wide}(0))
"""


def print_compiler(corpus: Corpus, threads: int) -> None:
    def optimized(name: str, text: str) -> Report:
        with corpus.scratch() as scratch:
            Path(scratch, name).write_text(text)
            return foldry.optimize(Path(scratch, name), threads=threads).report

    rows = []
    for narrow, wide in (("float32", "float32"), ("int8", "int32")):
        for at in ("k, j", "j, k"):
            text = _PRODUCT.format(n=_SIZE, shape=(_SIZE, _SIZE), narrow=narrow, wide=wide, at=at)
            rows.append([f"{narrow}, `B[{at}]`", *_fusion_cells(optimized("product.py", text))])
    header = ["Product, bias and ReLU", "Temporary bytes", "Unfused", "Fused", "Speed-up"]
    print_table(f"Epilogue fusion at {_SIZE}×{_SIZE}×{_SIZE}", header, rows)

    random = Random(0)
    report = optimized(
        "layouts.jsonl", "".join(json.dumps(layout(random)) + "\n" for _ in range(_LAYOUTS))
    )
    operators = f"{report.before.index_operations:,} → {report.after.index_operations:,}"
    row = [f"{_LAYOUTS:,}", operators, f"{_LAYOUTS / report.seconds:,.0f}"]
    print_table("Index expressions", ["Layouts", "Operators", "Lines a second, checked"], [row])


def _fusion_cells(report: Report) -> list[str]:
    if report.timing is None:
        raise SystemExit(" ".join(report.notes))
    before, after = report.timing.before, report.timing.after
    return [
        f"{report.before.buffer_bytes:,} → {report.after.buffer_bytes:,}",
        f"{before.median_ms:.1f} ms",
        f"{after.median_ms:.1f} ms",
        times(report.timing.speedup.ratio),
    ]


def layout(random: Random) -> dict[str, object]:
    """The address that fused loops give an element of a reshaped, transposed array."""
    extents = [random.choice([2, 3, 4, 6, 8, 16]) for _ in range(random.randint(2, 4))]
    flat = " + ".join(f"i{n} * {math.prod(extents[n + 1 :])}" for n in range(len(extents)))
    shape = random.sample(extents, len(extents))
    address = "0"
    for axis in random.sample(range(len(shape)), len(shape)):
        digit = f"({flat}) // {math.prod(shape[axis + 1 :])} % {shape[axis]}"
        address = f"({address}) * {shape[axis]} + {digit}"
    bounds = {f"i{n}": [0, extent - 1] for n, extent in enumerate(extents)}
    return {"vars": bounds, "expr": address}
