"""All rewrite rules, by family. A module in this package is found without being listed."""

from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from foldry.rewriting.rule import RULES, Rule
from foldry_schemas.options import Options


@cache
def all_rules() -> list[Rule]:
    """In the order in which they are tried: by module, then as written."""
    for module in walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
    return sorted(RULES.values(), key=lambda rule: (rule.phase, rule.rewrite.__module__))


def select(options: Options) -> list[Rule]:
    """The rules that these options ask for."""
    passes = ["default"] if options.passes is None else options.passes
    decomposing = options.model_copy(update={"decompose": True})

    def wanted(rule: Rule) -> bool:
        if rule.name in passes or (rule.asked_by is not None and rule.asked_by(options)):
            return True
        if rule.asked_by is None:
            return rule.essential or "default" in passes or rule.family in passes
        return rule.family in passes and rule.asked_by(decomposing)

    return [r for r in all_rules() if wanted(r) and not {r.name, r.family} & {*options.skip}]
