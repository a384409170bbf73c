"""`foldry passes`: the rules, by family."""

import argparse

from foldry_schemas.rules import RuleInfo


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name a whole family, or single rules."


def run(_: argparse.Namespace) -> None:
    from foldry.catalog import catalog

    rules = catalog()
    families: dict[str, list[RuleInfo]] = {}
    for rule in rules:
        families.setdefault(rule.family, []).append(rule)
    width = max(len(rule.name) for rule in rules)
    for family, members in families.items():
        print(family)
        for rule in members:
            when = "" if rule.default else " (only when asked for)"
            print(f"  {rule.name:<{width}}  {rule.summary}{when}", flush=True)
