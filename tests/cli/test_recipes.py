"""Runs the examples in the docs, from their own text."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.models import assert_is_optimized_layer
from tests.service import FOLDRY, PATIENCE, environment, serve

DOCS = Path(__file__).parents[2] / "docs"
KEY = "a-key-for-the-recipes"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("keyed"), FOLDRY_API_KEYS=KEY) as server:
        yield server


@pytest.fixture
def shell(keyed, files, tmp_path):
    (tmp_path / "models").mkdir()
    for folder in (tmp_path, tmp_path / "models"):
        shutil.copy(files.model, folder / "model.onnx")
        shutil.copy(files.samples[0], folder / "model.npz")
    path = os.pathsep.join([str(FOLDRY.parent), os.environ["PATH"]])
    env = environment(FOLDRY_URL=keyed.url, FOLDRY_API_KEY=KEY, PATH=path)

    def run(script):
        return subprocess.run(
            ["sh", "-c", script],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run


@pytest.mark.parametrize("script", examples("recipes.md", "sh"), ids=["request", "script"])
def test_curl(shell, server, tmp_path, script):
    for setup in ("", f"unset FOLDRY_API_KEY; FOLDRY_URL={server.url}\n"):
        done = shell(setup + script)
        assert done.returncode == 0, done.stderr
        assert_is_optimized_layer(tmp_path / "fast.onnx")
        (tmp_path / "fast.onnx").unlink()

    (tmp_path / "model.onnx").write_text("not a model")
    assert shell(script).returncode != 0
    assert not (tmp_path / "fast.onnx").exists()


def test_make(shell, tmp_path):
    (makefile,) = examples("recipes.md", "make")
    (tmp_path / "Makefile").write_text(makefile)

    assert "Error 6" in shell("make MIN_SPEEDUP=1000").stderr
    assert shell("make --question").returncode == 1
    assert shell("make MIN_SPEEDUP=0.01").returncode == 0
    assert shell("make --question").returncode == 0
    assert_is_optimized_layer(tmp_path / "build/model.onnx")


def test_the_workflows_step(shell, tmp_path):
    (workflow,) = examples("recipes.md", "yaml")
    (step,) = re.findall(r"run: (foldry .*)", workflow)
    assert shell(f"MIN_SPEEDUP=0.01; {step}").returncode == 0
    assert_is_optimized_layer(tmp_path / "build/model/model.optimized.onnx")


def test_python(shell, keyed, tmp_path):
    shutil.copy(tmp_path / "model.onnx", tmp_path / "other.onnx")
    code = "\n".join(examples("python.md", "python"))
    (tmp_path / "examples.py").write_text(code.replace("http://127.0.0.1:8000", keyed.url))

    done = shell("python examples.py")

    assert done.returncode == 0, done.stderr
    assert_is_optimized_layer(tmp_path / "fast.onnx")
    with zipfile.ZipFile(tmp_path / "results.zip") as archive:
        assert sum(name.endswith(".onnx") for name in archive.namelist()) == 4
