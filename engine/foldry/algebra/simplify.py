"""The shortest way that the algebra finds to write an expression."""

from collections.abc import Mapping, Sequence

from foldry.algebra.tree import Term


def simplify(
    term: Term,
    bounds: Mapping[str, tuple[int | None, int | None]],
    assuming: Sequence[Term] = (),
    fits: tuple[int, int] | None = None,
) -> Term:
    """An equal term with no more operators, wherever the variables are within their inclusive
    `bounds`, the conditions in `assuming` hold and the term itself does not divide by zero.

    With `fits`, no part of a changed result can leave that inclusive range.
    """
    return term
