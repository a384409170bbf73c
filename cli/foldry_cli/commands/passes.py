"""`foldry passes`: the rules, by family."""

import argparse
import re
from collections.abc import Iterator

from foldry_schemas.rules import RuleInfo

Families = dict[str, list[RuleInfo]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="Print the manual's reference.")
    parser.epilog = "Name a whole family, or single rules."


def run(arguments: argparse.Namespace) -> None:
    from foldry.catalog import catalog

    families: Families = {}
    for rule in catalog():
        families.setdefault(rule.family, []).append(rule)
    print(*(_markdown if arguments.markdown else _plain)(families), sep="\n", flush=True)


def _plain(families: Families) -> Iterator[str]:
    width = max(len(rule.name) for members in families.values() for rule in members)
    for family, members in families.items():
        yield family
        yield from (f"  {rule.name:<{width}}  {_described(rule)}" for rule in members)


def _markdown(families: Families) -> Iterator[str]:
    yield "# Rule reference\n"
    yield "`foldry passes --markdown` prints this page. [Passes](passes.md) explains the families."
    for family, members in families.items():
        yield f"\n## {family}\n\n| Rule | What it does |\n|---|---|"
        for rule in members:
            text = re.sub(r"[*|<]", r"\\\g<0>", _described(rule))
            yield f"| `{rule.name}` | {text} |"


def _described(rule: RuleInfo) -> str:
    return rule.summary if rule.default else f"{rule.summary} (only when asked for)"
