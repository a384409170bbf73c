"""TVM's kind of fusion: the bias starts the sum, and the clipping is applied at every step."""

import dataclasses

from foldry.loops.ir import Expr, Let, Load, Op, Store, Var
from foldry.loops.rules.group import Group
from foldry.loops.traversal import read, substitute, variables
from foldry.rewriting.match import require
from foldry.rewriting.rule import NearMiss

_OTHER_FORM = "the epilogue is not a bias followed by min and max, stored to one buffer"


def clipped_at_each_step(group: Group) -> Group:
    """out = clip(sum + bias) -> total = clip(start + bias), then total = clip(total + term)."""
    reduction, total = group.reduction, group.total
    *others, store = group.epilogue
    lets = {let.var: let.value for let in others if isinstance(let, Let)}
    if len(lets) < len(others) or not isinstance(store, Store):
        raise NearMiss(_OTHER_FORM)
    require(_is_sum(reduction.store), "the reduction is not a sum")
    assert reduction.initial is not None

    def peeled(value: Expr, inner: Expr, ops: tuple[str, ...]) -> tuple[Expr, Expr]:
        """`inner` under the outermost of these operators in `value`, and what was under them."""
        while isinstance(value, Var) and value in lets:
            value = lets[value]
        if not isinstance(value, Op) or value.op not in ops:
            return inner, value
        varying = [bool(variables(arg) & {total, *lets}) for arg in value.args]
        require(
            varying == [True, False] or (varying == [False, True] and value.op != "sub"),
            _OTHER_FORM,
        )
        side = varying.index(True)
        wrapped, rest = peeled(value.args[side], inner, ops)
        args = tuple(wrapped if i == side else arg for i, arg in enumerate(value.args))
        return Op(value.op, args, value.dtype), rest

    clip, biased = peeled(store.value, total, ("min", "max"))
    start, rest = peeled(biased, reduction.initial, ("add", "sub"))
    require(rest is total, _OTHER_FORM)
    step = substitute(clip, {total: reduction.store.value})
    require(reduction.store.buffer not in read((clip, start)), _OTHER_FORM)
    stepped = dataclasses.replace(
        reduction,
        initial=substitute(clip, {total: start}),
        store=dataclasses.replace(reduction.store, value=step),
    )
    copy = dataclasses.replace(store, value=total)
    return dataclasses.replace(group, reduction=stepped, epilogue=(copy,))


def _is_sum(update: Store) -> bool:
    value = update.value
    return (
        isinstance(value, Op)
        and value.op == "add"
        and Load(update.buffer, update.indices) in value.args
    )
