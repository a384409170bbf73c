"""Writes weighted sums of terms, with one multiplication for each distinct weight."""

from functools import reduce

from foldry.algebra.tree import Operator, Term, op, operator_count

Summands = list[tuple[int, Term]]


def total(summands: Summands, constant: int) -> Term:
    groups: dict[int, Summands] = {}
    for weight, term in sorted(summands, key=lambda summand: (-abs(summand[0]), summand[0] < 0)):
        groups.setdefault(abs(weight), []).append((weight, term))
    signed = groups.pop(1, [])
    has_start = constant or any(weight > 0 for weight, _ in summands)
    products: Summands = []
    for size, group in groups.items():
        sign = 1 if group[0][0] > 0 else -1
        inner = _chain([(weight * sign, term) for weight, term in group])
        if has_start or products:
            products.append((sign, op("mul", inner, size)))
        else:
            products.append((1, op("mul", inner, -size)))
    parts = products + signed
    if not any(sign > 0 for sign, _ in parts):
        if constant or not parts:
            return _chain([(1, constant), *parts])
        return op("neg", _chain([(1, term) for _, term in parts]))
    return _chain([*parts, (constant, abs(constant))] if constant else parts)


def comparison(relation: Operator, summands: Summands, constant: int) -> Term:
    """`sum + constant` related to zero by `ge`, `eq` or `ne`, with the sum spread on both sides."""
    negated = [(-weight, term) for weight, term in summands]
    added = [summand for summand in summands if summand[0] > 0]
    taken = [summand for summand in negated if summand[0] > 0]
    options = []
    if added:
        options.append(op(relation, total(summands, 0), -constant))
    if relation == "ge":
        options.append(op("lt", total(negated, 0), constant + 1))
        options.append(op("lt", total(taken, 0), total(added, constant + 1)))
        options.append(op("le", total(taken, 0), total(added, constant)))
    else:
        options.append(op(relation, total(negated, 0), constant))
        options.append(op(relation, total(added, 0), total(taken, -constant)))
    return min(options, key=operator_count)


def _chain(parts: Summands) -> Term:
    """Adds or subtracts each term, by its sign. One of them is positive."""
    first, *others = sorted(parts, key=lambda part: part[0] < 0)
    return reduce(
        lambda so_far, part: op("add" if part[0] > 0 else "sub", so_far, part[1]), others, first[1]
    )
