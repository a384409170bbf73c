"""A model that is being rewritten, with what all its rewrites share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import onnx_ir as ir

from foldry.graph.operators import bodies
from foldry.rewriting.constants import Constants
from foldry.rewriting.target import Objection, Target
from foldry.shapes import Inference
from foldry.weights import Spill
from foldry_schemas.options import Options

_Note = TypeVar("_Note")


class Workspace:
    def __init__(
        self,
        model: ir.Model,
        options: Options,
        untied: frozenset[str],
        objection: Objection | None = None,
    ) -> None:
        self.model = model
        self.format_objection = objection
        for function in model.functions.values():
            for domain, version in function.opset_imports.items():
                model.opset_imports.setdefault(domain, version)
        self.target = Target(model.opset_imports.get("", 1), options)
        self.spill = Spill()
        self._taken: set[str | None] = set()
        self.names_given = 0
        self._adopt(model.graph)
        self.inference = Inference(model, untied)
        self.passed: list[set[ir.Node]] = []
        """For each graph that the sweep is in, the nodes that it has passed."""
        self.constants = Constants()
        self._notes: dict[Hashable, Any] = {}

    def _adopt(self, graph: ir.Graph) -> None:
        self._taken.update(value.name for value in graph.inputs)
        self._taken.update(graph.initializers)
        for node in graph:
            node.version = self.model.opset_imports.get(node.domain, 1)
            self._taken.add(node.name)
            self._taken.update(value.name for value in node.outputs)
            for body in bodies(node):
                self._adopt(body)

    def start_sweep(self) -> None:
        self._notes.clear()

    def once_a_sweep(self, key: Hashable, work: Callable[[], _Note]) -> _Note:
        """What each of a value's many readers would otherwise work out again, in quadratic time.

        A rewrite may leave it out of date, but then another sweep follows.
        """
        if key not in self._notes:
            self._notes[key] = work()
        note: _Note = self._notes[key]
        return note

    def fresh_name(self) -> str:
        while True:
            self.names_given += 1
            if (name := f"_{self.names_given}") not in self._taken:
                return name
