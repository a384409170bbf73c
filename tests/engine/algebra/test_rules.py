"""Z3 proves every rule, for all integers at which neither side divides by zero."""

import pytest
import z3

from foldry.algebra.rules import RULES
from foldry.algebra.templates import rule
from foldry.algebra.tree import DIVISIONS, STRICT, Op


def floordiv(a, b):
    return z3.If(b > 0, a / b, -a / -b)


def truncdiv(a, b):
    return z3.If(a >= 0, a / b, -(-a / b))


MEANING = STRICT | {
    "floordiv": floordiv,
    "floormod": lambda a, b: z3.If(b > 0, a % b, -(-a % -b)),
    "truncdiv": truncdiv,
    "truncmod": lambda a, b: a - b * truncdiv(a, b),
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a < b, b, a),
    "select": z3.If,
    "and": z3.And,
    "or": z3.Or,
    "not": z3.Not,
}


def formula(term, solver):
    if isinstance(term, Op):
        args = [formula(arg, solver) for arg in term.args]
        if term.operator in DIVISIONS:
            solver.add(args[1] != 0)
        return MEANING[term.operator](*args)
    if isinstance(term, str):
        return z3.Bool(term) if term in "cpq" else z3.Int(term)
    return z3.BoolVal(term) if isinstance(term, bool) else z3.IntVal(term)


def counterexample_search(line):
    solver = z3.Solver()
    solver.set(timeout=5_000)
    pattern, replacement, guard = (formula(part, solver) for part in rule(line))
    solver.add(guard, pattern != replacement)
    return solver.check()


@pytest.mark.parametrize("line", [line for line in RULES.splitlines() if line])
def test_rule_is_proved(line):
    assert counterexample_search(line) == z3.unsat


def test_a_rule_without_its_guard_is_refuted():
    assert counterexample_search("min(x // k, y // k) -> min(x, y) // k") == z3.sat
