"""Sound files of each format that Foldry parses itself, damaged at random."""

import random
import re
from contextlib import suppress

import foldry
from foldry import FoldryError
from foldry_app.dashboard.pages import STATIC
from tests.engine.support import parse, weight

_WITH_WEIGHTS = """g (float[N, 32] x, bool c) => (float[N, 32] y) {
    a = MatMul(x, w)  b = Transpose(v)
    y = If(c) <then_branch = t () => (float[N, 32] p) { p = MatMul(a, b) },
               else_branch = e () => (float[N, 32] q) { q = Relu(a) }>
}"""
SEEDS = {
    "weights.onnx": parse(
        _WITH_WEIGHTS, w=weight(32, 32), v=weight(32, 32, seed=1)
    ).SerializeToString(),
    "loops.py": (STATIC / "examples/epilogue.tvm").read_bytes(),
    "relax.py": (STATIC / "examples/relax.tvm").read_bytes(),
    "indices.jsonl": (STATIC / "examples/indices.jsonl").read_bytes(),
    "c.jsonl": b'{"vars": {"t.x": [0, 31], "n": null}, "dialect": "c", '
    b'"expr": "(t.x / 8 * 8 + t.x % 8 < n && !(n <= 0)) ? min(n, 4) : -n"}',
}
_NUMBERS = [b"0", b"1", b"-1", b"7", b"2147483648", b"9" * 30, b"1e999", b"0.5", b"None", b'""']
_WORD = rb'\d+(?:\.\d+)?|\w+|"[\w ]*"|\s+|.'


def damaged_text(rng, content):
    words = re.findall(_WORD, content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(words)), rng.randrange(len(words))
        alike = [w for w in words if w[:1].isalpha() == words[at][:1].isalpha() and w.strip()]
        match rng.randrange(7):
            case 0:
                del words[at : at + rng.choice([1, 2, 3, 9])]
            case 1:
                words[at:at] = words[other : other + rng.randint(1, 9)] * rng.choice([1, 1, 500])
            case 2 | 3 if numbers := [n for n, word in enumerate(words) if word[:1].isdigit()]:
                words[rng.choice(numbers)] = rng.choice(_NUMBERS)
            case 4:
                lines = b"".join(words).splitlines(keepends=True)
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                del lines[rng.randrange(len(lines)) :: 1000]
                words = re.findall(_WORD, b"".join(lines))
            case _:
                words[at] = rng.choice(alike)
    return b"".join(words)


def damaged_bytes(rng, content):
    """Spares the weights, where any byte is as good as another."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        anchor = rng.choice([*(m.start() for m in re.finditer(rb"B\x01[vw]", content)), len(data)])
        at = min(len(data) - 1, rng.choice([rng.randrange(300), anchor + rng.randrange(-70, 10)]))
        new = rng.choice(
            [b"", b"\0", b"\xff" * 9 + b"\1", b"\xff\xff\xff\x7f", *[rng.randbytes(1)] * 8]
        )
        data[at : at + 1] = new
    return bytes(data)


def check(name, seed, folder):
    damage = damaged_bytes if name.endswith(".onnx") else damaged_text
    (path := folder / name).write_bytes(damage(random.Random(seed), SEEDS[name]))
    try:
        with suppress(FoldryError):
            foldry.optimize(path, no_benchmark=True, no_verify=seed % 10 > 0).save(
                folder / f"out.{name}"
            )
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error!r}") from error
