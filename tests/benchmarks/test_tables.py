import math
import sys

import numpy as np
import onnx
import pytest

from benchmarks.corpus import Corpus
from benchmarks.environment import Environment
from benchmarks.processes import metered
from benchmarks.race import ORIGINAL, Finish, race, relative_error
from benchmarks.speed import FOLDRY, Standing, print_speed, rows
from benchmarks.synthetic import write_heavy_model, write_long_model

FEEDS = {"x0": np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)}


@pytest.mark.parametrize(
    ("expected", "actual", "error"),
    [
        ([1, -4], [2, -4], 0.25),
        ([math.nan, math.inf, 0], [math.nan, math.inf, 0], 0),
        ([1, 2], [1, math.nan], math.inf),
        ([1, 1], [1], math.inf),
        ([], [], 0),
    ],
)
def test_error_is_relative_to_the_largest_value(expected, actual, error):
    assert relative_error([np.array(expected)], [np.array(actual)]) == error


def test_inexact_and_failed_results_win_nothing():
    def standing(model, **rivals):
        return Standing(model, {ORIGINAL: Finish(8, 1, 0), **rivals}, job=[])

    standings = [
        standing("gru_loop", exact=Finish(4, 2, 0), sloppy=Finish(1, 8, 1), Foldry=Finish(1, 8, 0)),
        standing("other", Foldry=Finish(1, 8, 1)),
    ]
    gru, other, mean, mean_of_others = rows(standings, ["exact", "sloppy"])
    assert gru[-1] == "4.00×"
    assert other[2:] == ["failed", "failed", "8.00× (1e+00, inexact)", "1.00×"]
    assert mean[2:] == ["1.41×", "1.00×", "2.83×", "2.00×"]
    assert mean_of_others[-1] == "1.00×"


def test_race_shows_a_wrong_rival_and_leaves_out_a_broken_one(tmp_path):
    rivals = {name: tmp_path / f"{name}.onnx" for name in ("same", "wrong", "broken")}
    write_long_model(rivals["same"], nodes=20)
    write_long_model(rivals["wrong"], nodes=10)
    rivals["broken"].write_text("not a model")
    finishes = race(rivals["same"], rivals, FEEDS, threads=1, seconds=0)
    assert list(finishes) == [ORIGINAL, "same", "wrong"]
    assert finishes["same"].error == 0
    assert finishes["wrong"].error > 0.01


def test_synthetic_models_are_valid_and_as_large_as_asked(tmp_path):
    write_long_model(tmp_path / "long.onnx", nodes=100)
    write_heavy_model(tmp_path / "heavy.onnx", weight_bytes=2**16, width=64)
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
    assert len(onnx.load(tmp_path / "long.onnx").graph.node) == 100
    assert (tmp_path / "heavy.onnx.data").stat().st_size == 2**16


def test_peak_memory_is_the_commands_own():
    held_by_caller = b"x" * 200_000_000
    cost = metered("fill", [sys.executable, "-c", "b'x' * 50_000_000"])
    assert 50_000_000 < cost.peak_bytes < len(held_by_caller)
    assert metered("fail", [sys.executable, "-c", "raise SystemExit(1)"]) is None


def test_speed_table_reports_a_real_job(tmp_path, capsys):
    corpus = Corpus(tmp_path, Environment(None))
    write_long_model(corpus.model("small"), nodes=20)
    np.savez(corpus.sample("small"), **FEEDS)
    print_speed(corpus, ["small"], peers=[], threads=1, seconds=0)
    table = capsys.readouterr().out
    assert f"| {FOLDRY} |" in table
    assert "| verified | 0 |" in table
