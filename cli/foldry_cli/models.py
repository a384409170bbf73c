"""A model on this machine, and the files that belong to it."""

import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from foldry import formats
from foldry.formats.errors import blaming
from foldry.formats.folder import open_file
from foldry.startup import import_graph_library
from foldry_cli.failures import as_text
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Options
from foldry_schemas.order import BatchModel, File

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Model:
    """A model's file, with what only this model needs."""

    path: AnyPath
    inputs: Sequence[AnyPath] = ()
    """Sample inputs, as `.npz` files."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """These take precedence over a batch's option sets."""
    name: str | None = None
    """What a batch calls it, by default the file's name. The results keep its folders."""

    @property
    def label(self) -> str:
        return as_text(self.name or Path(self.path).name)

    @cached_property
    def data(self) -> dict[str, Path]:
        """The files of its external data, by location. A model that cannot be read raises."""
        path = Path(self.path)
        if formats.format_of(path) not in GRAPH_FORMATS or not _may_have_data(path):
            return {}
        import_graph_library()
        found = formats.data_files(path)
        return {str(PurePosixPath(location)): file for location, file in found.items()}

    def describe(self, hash_of: Callable[[Path], str], options: Options) -> BatchModel:
        data, samples = self.data, [Path(sample) for sample in self.inputs]
        for sample in samples:
            with blaming(repr(str(sample)), "invalid-inputs"):
                open_file(sample).close()
        return BatchModel(
            model=File(name=self.label, sha256=hash_of(Path(self.path))),
            data=[File(name=name, sha256=hash_of(file)) for name, file in data.items()],
            inputs=[File(name=as_text(file.name), sha256=hash_of(file)) for file in samples],
            options=options,
        )


def _may_have_data(path: Path) -> bool:
    """ONNX names a data file under this key. Searching takes less than importing ONNX does."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"location") >= 0
