"""Shapes, before folding has run."""

from collections.abc import Sequence

import onnx_ir as ir

from foldry import rules
from foldry.rewriting.driver import rewrite
from foldry.rewriting.log import Log
from foldry.rewriting.rule import Rule
from foldry_schemas.options import Options


def inferred_copy(model: ir.Model, steps: Sequence[Rule] = ()) -> tuple[ir.Model, Log]:
    """A copy whose values have facts, after these rules. Inference reads only stored constants."""
    storing = [rule for rule in rules.all_rules() if rule.name == "fold.constant-node"]
    return rewrite(model.clone(), [*storing, *steps], Options())
