"""The rules of every kind of job, as `passes` and `skip` name them."""

from difflib import get_close_matches

from foldry import rules
from foldry.indices import RULE as INDEX_RULE
from foldry.loops.rules import RULES as LOOP_RULES
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.rules import RuleInfo

_ON_INDICES = RuleInfo(
    name=INDEX_RULE,
    family=INDEX_RULE.partition(".")[0],
    summary="Shorten index expressions, using the bounds of their variables.",
    default=True,
)


def catalog() -> list[RuleInfo]:
    usual = rules.select(Options())
    defaults = [(r, r in usual) for r in rules.all_rules()] + [(r, r.default) for r in LOOP_RULES]
    infos = {
        r.name: RuleInfo(name=r.name, family=r.family, summary=r.summary, default=default)
        for r, default in defaults
    }
    infos.setdefault(INDEX_RULE, _ON_INDICES)
    return list(infos.values())


def require_known(options: Options) -> None:
    known = {name for rule in catalog() for name in (rule.name, rule.family)}
    for name in [*(name for name in options.passes or () if name != "default"), *options.skip]:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else "`foldry passes` lists them."
            raise FoldryError("invalid-options", f"There is no rule or family {name!r}; {hint}")
