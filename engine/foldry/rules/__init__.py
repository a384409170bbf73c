"""All rewrite rules, by family. A module in this package is found without being listed."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from foldry.rewriting.rule import RULES, Rule
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.rules import RuleInfo


@cache
def all_rules() -> list[Rule]:
    """In the order in which they are tried: by module, then as written."""
    for module in walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
    return sorted(RULES.values(), key=lambda rule: (rule.phase, rule.rewrite.__module__))


def catalog() -> list[RuleInfo]:
    usual = select(Options())
    return [
        RuleInfo(name=rule.name, family=rule.family, summary=rule.summary, default=rule in usual)
        for rule in all_rules()
    ]


def select(options: Options) -> list[Rule]:
    """The rules that these options ask for."""
    passes = ["default"] if options.passes is None else options.passes
    _require_known([*(name for name in passes if name != "default"), *options.skip])

    def wanted(rule: Rule) -> bool:
        if rule.name in passes or (rule.asked_by is not None and rule.asked_by(options)):
            return True
        if rule.asked_by is None:
            return rule.essential or "default" in passes or rule.family in passes
        return rule.family in passes and rule.asked_by(options.model_copy(update=_DECOMPOSE))

    return [r for r in all_rules() if wanted(r) and not {r.name, r.family} & {*options.skip}]


_DECOMPOSE = {"decompose": True}


def _require_known(names: Iterable[str]) -> None:
    known = {name for rule in all_rules() for name in (rule.name, rule.family)}
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else "`foldry passes` lists them."
            raise FoldryError("invalid-options", f"There is no rule or family {name!r}; {hint}")
