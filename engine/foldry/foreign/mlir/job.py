"""The job on MLIR: literals are folded where they stand, and then the graph passes run."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from foldry import rules
from foldry.foreign.job import ForeignJob
from foldry.foreign.judging import named_like
from foldry.foreign.mlir.document import Document
from foldry.foreign.mlir.literals import LiteralFolding
from foldry.foreign.mlir.program import MlirProgram
from foldry.foreign.program import Program
from foldry.foreign.reports import combined, summarize
from foldry.job import OnProgress, Samples
from foldry.result import Result
from foldry.runtime import Feeds
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.report import Check


class MlirJob(ForeignJob):
    def __init__(self, options: Options, scratch: Path, progress: OnProgress | None) -> None:
        super().__init__(MlirProgram, options, scratch, progress)
        self._literal_checks: list[Check] = []

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        self._say("rewrite", "Folding literals")
        if (folded := self._with_folded_literals(Path(given))) is None:
            return super().run(given, inputs)
        result = super().run(folded, inputs)
        report = result.report
        report.before = summarize(MlirProgram(Path(given), self._options))
        if self._literal_checks:
            later = [report.check] if self._checks else []
            report.check = combined([*self._literal_checks, *later], [])
        return result

    def _with_folded_literals(self, path: Path) -> Path | None:
        document = Document(path)
        folding = LiteralFolding(document.root, {rule.name for rule in rules.select(self._options)})
        if not folding.sites:
            return None
        if not self._options.no_verify and (complaint := self._mismatch(folding)):
            self._log.faults |= dict.fromkeys(folding.sites, complaint)
            return None
        self._log.applied += folding.sites
        folded = self._scratch / "folded.mlir"
        folded.write_bytes(document.printed(document.root))
        return folded

    def _mismatch(self, folding: LiteralFolding) -> str | None:
        from foldry.checking import Checker

        computed, written = folding.models()
        options = self._options_for(computed)
        with closing(Checker(computed, (), options, self._scratch)) as checker:
            if complaint := checker.mismatch(named_like(written, computed)):
                return complaint
            summary = "Each folded literal matches its operator's result."
            self._literal_checks.append(checker.report().model_copy(update={"summary": summary}))
        return None

    def _improve(self, program: Program, name: str, samples: Sequence[Feeds]) -> None:
        """A function that cannot be checked is no reason to withhold the rest of the module."""
        try:
            super()._improve(program, name, samples)
        except FoldryError as error:
            if error.code != "cannot-comply" or self._options.mode or self._options.decompose:
                raise
            self._notes.append(f"The graph passes leave out {name!r}. {error}")

    def _read_back(self, program: Program, content: bytes) -> Program:
        written = super()._read_back(program, content)
        assert isinstance(program, MlirProgram)
        assert isinstance(written, MlirProgram)
        written.follow(program)
        return written
