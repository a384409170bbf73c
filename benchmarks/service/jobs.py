"""Small jobs, as many distinct ones as are needed."""

import json
from pathlib import Path
from typing import Any

import httpx
import onnx

import foldry
from benchmarks.service.running import PATIENCE_SECONDS
from benchmarks.synthetic import write_long_model
from foldry_schemas.job import Job
from foldry_schemas.order import StoredFile

# Timing takes as long as it needs to be sure, which would hide what the service costs.
OPTIONS: dict[str, Any] = {"no_benchmark": True}
_NODES = 10


class SmallModels:
    """They differ in their description, which the result keeps."""

    def __init__(self, folder: Path) -> None:
        self.path, self._result = folder / "small.onnx", folder / "result.onnx"
        write_long_model(self.path, _NODES)
        self.optimize_here()

    def optimize_here(self) -> None:
        foldry.optimize(self.path, **OPTIONS).save(self._result)

    def model(self, number: int) -> bytes:
        return _numbered(self.path, number).SerializeToString()

    def is_result(self, number: int, artifact: bytes) -> bool:
        return onnx.load_model_from_string(artifact) == _numbered(self._result, number)


def post_form(http: httpx.Client, route: str, model: bytes) -> httpx.Response:
    fields = {"options": json.dumps(OPTIONS)}
    return http.post(route, files={"model": ("small.onnx", model)}, data=fields)


def upload(http: httpx.Client, model: bytes) -> dict[str, str]:
    """Returns how an order names the file."""
    stored = StoredFile.model_validate_json(http.post("/v1/files", content=model).content)
    return {"name": "small.onnx", "sha256": stored.sha256}


def wait_for(http: httpx.Client, location: str) -> Job:
    return Job.model_validate_json(http.get(location, params={"wait": PATIENCE_SECONDS}).content)


def _numbered(path: Path, number: int) -> onnx.ModelProto:
    model = onnx.load_model(path)
    model.doc_string = f"Number {number}"
    return model
