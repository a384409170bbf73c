import json

import onnx
import pytest

from tests.service import foldry

INDICES = '{"vars": {"i": [0, 7]}, "expr": "i % 8"}\n'
KERNEL = """
@T.prim_func(s_tir=True)
def twice(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = A[i] + A[i]
"""
KINDS = [
    (INDICES, ".jsonl", "application/jsonl", '"expr": "i"'),
    (KERNEL, ".py", "text/x-python", "def twice("),
]


@pytest.mark.parametrize(("text", "suffix", "media_type", "expected"), KINDS, ids=["jsonl", "py"])
def test_every_way_in_gives_the_same_text(server, tmp_path, text, suffix, media_type, expected):
    (given := tmp_path / "given").write_text(text)
    here, there = tmp_path / f"here{suffix}", tmp_path / f"there{suffix}"

    done = foldry("optimize", given, "-o", here, "--no-benchmark")
    foldry("optimize", given, "-o", there, "--no-benchmark", "--server", server.url)
    response = server.http.post(
        "/v1/optimize",
        files={"model": ("given", text)},
        data={"options": json.dumps({"no_benchmark": True})},
    )

    assert "Indices" in done.stdout
    assert expected in here.read_text() == there.read_text() == response.text
    assert response.headers["content-type"].startswith(media_type)
    assert f"given.optimized{suffix}" in response.headers["content-disposition"]


def test_index_expressions_need_none_of_the_libraries_for_models(tmp_path):
    (given := tmp_path / "given.jsonl").write_text(INDICES)
    done = foldry("optimize", given, "-o", tmp_path / "out.jsonl", PYTHONPROFILEIMPORTTIME="1")
    assert " onnx" not in done.stderr


def test_the_suffix_of_the_output_asks_for_onnx(tmp_path):
    (given := tmp_path / "given.py").write_text(KERNEL)
    foldry("optimize", given, "-o", tmp_path / "out.onnx", "--no-benchmark")
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Add"]
