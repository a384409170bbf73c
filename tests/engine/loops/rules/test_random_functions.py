"""Whatever is fused in a random sequence of nests, every bit of every parameter stays."""

from random import Random

from foldry.loops.evaluation import evaluate
from foldry.loops.rules import apply_rules
from tests.engine.loops.rules.scripts import arguments, assert_same, nest, parsed, script

PLACES = ["i, j"] * 20 + ["j, i"] * 2 + ["3 - i, j", "i, 0", "i // 2 + i % 2 * 2, j"]


def random_function(random):
    ready, nests = ["A", "B", "C"], []

    def load(places):
        name = random.choice([ready[-1], ready[-1], random.choice(ready)])
        return f"{name}[{random.choice(places)}]"

    def loops(*names):
        return " ".join(f"{name}=4" for name in random.sample(names, len(names)))

    for position in range(random.randint(2, 6)):
        target = random.choice("tuv" if position == 0 else "tuvtuvABC")
        if position == 0 or random.random() < 0.25:
            term = f"{random.choice(ready)}[i, k] * {load(['k, j', 'j, k'])}"
            step = random.choice(["{} + {}", "T.max({}, {})"]).format(f"{target}[i, j]", term)
            nests.append(nest(loops("i", "j", "k"), f"{target}[i, j] = {step}", "T.float32(1)"))
        else:
            value = random.choice(["{} - {}", "T.min({}, {})"]).format(load(PLACES), load(PLACES))
            place = random.choice(["i, j", "i, j", "j, i"])
            nests.append(nest(loops("i", "j"), f"{target}[{place}] = {value}"))
        ready.append(target)
    nests.append(nest("i=4 j=4", f"C[i, j] = C[i, j] + {ready[-1]}[i, j]"))
    return script("A[4,4] B[4,4] C[4,4]", "t[4,4] u[4,4] v[4,4]", *nests)


def test_random_functions_keep_their_results():
    applied = refused = 0
    for seed in range(400):
        function = parsed(random_function(Random(seed)))
        result, log = apply_rules(function, ["fuse.epilogue"])
        inputs = arguments(function, seed)
        assert_same(evaluate(function, inputs), evaluate(result, inputs))
        applied, refused = applied + len(log.applied), refused + len(log.near_misses)
    assert min(applied, refused) > 100
